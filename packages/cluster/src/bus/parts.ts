/** Where a piece belongs in a message that is larger than the server's payload limit. */
export interface PartLabel {
  readonly sender: string;
  readonly message: number;
  readonly index: number;
  readonly count: number;
}

interface Assembly {
  readonly message: number;
  readonly pieces: Uint8Array[];
  readonly expiry: NodeJS.Timeout;
}

const ABANDON_AFTER_MS = 30_000;

export function splitBytes(bytes: Uint8Array, pieceBytes: number): Uint8Array[] {
  const count = Math.ceil(bytes.length / pieceBytes);
  return Array.from({ length: count }, (_, index) => bytes.subarray(index * pieceBytes, (index + 1) * pieceBytes));
}

export function formatLabel({ sender, message, index, count }: PartLabel): string {
  return `${sender} ${message} ${index} ${count}`;
}

export function parseLabel(text: string): PartLabel {
  const [sender = "", message, index, count] = text.split(" ");
  return { sender, message: Number(message), index: Number(index), count: Number(count) };
}

/** Joins pieces, which each sender's connection keeps in order. A message that lacks a piece is lost whole. */
export class Assembler {
  readonly #bySender = new Map<string, Assembly>();

  /** Gives the whole message with its last piece. */
  add({ sender, message, index, count }: PartLabel, piece: Uint8Array): Uint8Array | undefined {
    if (index === 0) {
      this.#forget(sender);
      const expiry = setTimeout(() => this.#forget(sender), ABANDON_AFTER_MS).unref();
      this.#bySender.set(sender, { message, pieces: [], expiry });
    }
    const assembly = this.#bySender.get(sender);
    if (assembly?.message !== message || assembly.pieces.length !== index) {
      this.#forget(sender);
      return undefined;
    }
    assembly.expiry.refresh();
    if (assembly.pieces.push(piece) < count) return undefined;
    this.#forget(sender);
    return Buffer.concat(assembly.pieces);
  }

  #forget(sender: string): void {
    clearTimeout(this.#bySender.get(sender)?.expiry);
    this.#bySender.delete(sender);
  }
}
