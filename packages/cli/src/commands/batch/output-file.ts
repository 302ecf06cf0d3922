import { appendFileSync } from "node:fs";
import { type FileHandle, open, realpath, rename, rm, stat } from "node:fs/promises";
import { type Line, LineSplitter, linesOf } from "@slipstream/gateway/batch";
import { SlipstreamError } from "@slipstream/protocol";

/** The file that results go to. Opening it changes none of its content. */
export class OutputFile {
  /** As it was given. */
  readonly name: string;
  /** With links followed. */
  readonly path: string;
  readonly #handle: FileHandle;

  private constructor(name: string, path: string, handle: FileHandle) {
    this.name = name;
    this.path = path;
    this.#handle = handle;
  }

  static open(name: string): Promise<OutputFile> {
    return writing(name, async () => {
      const existing = await stat(name).catch(() => undefined);
      if (name === "-" || existing?.isFile() === false) throw new Error("it must be a regular file");
      const handle = await open(name, "a+");
      return new OutputFile(name, await realpath(name), handle);
    });
  }

  async size(): Promise<number> {
    return (await this.#handle.stat()).size;
  }

  lines(): AsyncIterable<Line> {
    return linesOf(this.#handle.createReadStream({ start: 0, autoClose: false }), new LineSplitter(Infinity));
  }

  async read(offset: number, length: number): Promise<Buffer> {
    return (await this.#handle.read(Buffer.alloc(length), 0, length, offset)).buffer;
  }

  /** Once this returns, no kill loses the text. */
  append(text: string): void {
    try {
      appendFileSync(this.#handle.fd, text);
    } catch (cause) {
      throw cannotWrite(this.name, cause);
    }
  }

  truncate(bytes: number): Promise<void> {
    return this.#handle.truncate(bytes);
  }

  /** Whatever interrupts this, the file has either its old content or all of the new. */
  replace(content: AsyncIterable<Buffer>): Promise<void> {
    return writing(this.name, async () => {
      const draft = `${this.path}.${process.pid}.tmp`;
      const handle = await open(draft, "w", (await this.#handle.stat()).mode);
      try {
        for await (const part of content) await handle.appendFile(part);
        await handle.sync();
        await rename(draft, this.path);
      } finally {
        await handle.close();
        await rm(draft, { force: true });
      }
    });
  }

  /** The refusal for a file that holds something which must not be lost. */
  occupied(what: string): SlipstreamError {
    return new SlipstreamError("invalid_argument", `${this.name} ${what}; delete it, or give another --output`);
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

function writing<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
  return work().catch((cause: unknown) => {
    throw cause instanceof SlipstreamError ? cause : cannotWrite(name, cause);
  });
}

function cannotWrite(name: string, cause: unknown): SlipstreamError {
  return new SlipstreamError("invalid_argument", `--output: cannot write ${name}: ${(cause as Error).message}`, {
    cause,
  });
}
