/** The clients of streams.ts, in a process of their own. They read bytes and parse nothing, so that they keep up. */
import { request } from "node:http";
import { connect } from "node:http2";
import { GenerateStreamRequest, InferenceServiceService } from "@slipstream/protocol/v1";

const [protocol, url = "", streams, streamsPerConnection] = process.argv.slice(2);
const messages = [{ role: "user", content: "Hello" }];

function readHttp(): void {
  const options = { method: "POST", agent: false, headers: { "content-type": "application/json" } };
  const body = JSON.stringify({ messages, stream: true, stop: ["\n\nUser:"] });
  for (let i = 0; i < Number(streams); i++) {
    request(`${url}/v1/chat/completions`, options, (response) => response.resume()).end(body);
  }
}

function readGrpc(): void {
  const { path, requestSerialize } = InferenceServiceService.generateStream;
  const message = requestSerialize(
    GenerateStreamRequest.fromPartial({ prompts: [{ chat: { messages } }], parameters: { stop: ["\n\nUser:"] } }),
  );
  const frame = Buffer.concat([Buffer.alloc(5), message]);
  frame.writeUInt32BE(message.length, 1);
  const headers = { ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" };
  for (let opened = 0; opened < Number(streams); opened += Number(streamsPerConnection)) {
    const session = connect(url);
    for (let i = 0; i < Number(streamsPerConnection); i++) session.request(headers).end(frame).resume();
  }
}

if (protocol === "http") readHttp();
else readGrpc();
