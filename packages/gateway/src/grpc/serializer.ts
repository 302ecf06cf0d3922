import { BinaryWriter } from "@bufbuild/protobuf/wire";

const sharedWriter = new BinaryWriter();

/** For streamed messages. The generated serialisers make a new buffer for each, which costs more than the encoding. */
export function streamSerializer<Message>(type: { encode(message: Message, writer: BinaryWriter): BinaryWriter }) {
  return (message: Message): Buffer => {
    try {
      return Buffer.from(type.encode(message, sharedWriter).finish());
    } catch (error) {
      // Or the half-written message would reach the next client.
      sharedWriter.finish();
      throw error;
    }
  };
}
