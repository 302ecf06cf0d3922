import net from "node:net";
import { performance } from "node:perf_hooks";
import { Duplex } from "node:stream";
import tls from "node:tls";
import { urlToHttpOptions } from "node:url";

/** Small enough that parsing one batch delays no other arrival by more than a fraction of a millisecond. */
const BATCH_READS = 32;
const BATCH_WAIT_MS = 100;
/** What ends the head of a response, and a chunked body. */
const BLANK_LINE = "\r\n\r\n";

const readBuffer = Buffer.allocUnsafe(2 ** 16);
const held: { connection: StampedConnection; bytes: string; atMs: number }[] = [];
let batchTimer: NodeJS.Timeout | undefined;

function releaseHeld(): void {
  clearTimeout(batchTimer);
  batchTimer = undefined;
  for (const { connection, bytes, atMs } of held.splice(0)) {
    connection.arrivedMs = atMs;
    connection.push(bytes, "latin1");
  }
}

/**
 * A connection for `node:http` that notes when bytes arrive, and passes them on later, in batches.
 *
 * A server on the same machine empties the CPU's caches between tokens, and running the HTTP, event and JSON parsers
 * from cold for each one takes that time from the server. A flowing response emits its data inside `push`, so its
 * reader finds the time of those very bytes in `arrivedMs`.
 */
export class StampedConnection extends Duplex {
  arrivedMs = 0;
  /** Set once the response flows. Until then each read is passed on at once. */
  batching = false;
  readonly #socket: net.Socket;

  constructor(url: URL) {
    super({ allowHalfOpen: false });
    const host = urlToHttpOptions(url).hostname ?? "";
    const secure = url.protocol === "https:";
    const options = {
      host,
      port: Number(url.port || (secure ? 443 : 80)),
      noDelay: true,
      onread: { buffer: readBuffer, callback: (length: number) => this.#hold(length) },
    };
    this.#socket = secure ? tls.connect({ ...options, servername: net.isIP(host) ? "" : host }) : net.connect(options);
    this.#socket.on("end", () => {
      releaseHeld();
      this.push(null);
    });
    this.#socket.on("error", (error) => {
      releaseHeld();
      this.destroy(error);
    });
  }

  #hold(length: number): true {
    const atMs = performance.now();
    const bytes = readBuffer.toString("latin1", 0, length);
    held.push({ connection: this, bytes, atMs });
    if (!this.batching || held.length >= BATCH_READS || bytes.endsWith(BLANK_LINE)) releaseHeld();
    else batchTimer ??= setTimeout(releaseHeld, BATCH_WAIT_MS).unref();
    return true;
  }

  /** The reader never pauses, so there is no back pressure to pass on. */
  override _read(): void {}

  override _write(bytes: Buffer, _encoding: string, done: (error?: Error | null) => void): void {
    // The socket's own error event says why a write failed.
    this.#socket.write(bytes, () => done());
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }
}
