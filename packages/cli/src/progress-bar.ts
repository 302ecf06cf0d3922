const BAR_CELLS = 24;
const ERASE_LINE = "\r\x1b[K";
const REDRAW_MS = 100;
const LOG_EVERY_MS = 5000;

export interface Progress {
  readonly doneBytes: number;
  readonly totalBytes: number;
}

/** Shows nothing, not even the title, until the work reports progress. */
export async function withProgressBar<Result>(
  title: string,
  work: (onProgress: (progress: Progress) => void) => Promise<Result>,
): Promise<Result> {
  const bar = new ProgressBar(process.stderr, title);
  try {
    return await work((progress) => bar.update(progress));
  } finally {
    bar.end();
  }
}

/** A bar on a terminal, and a line now and then in a log. */
class ProgressBar {
  readonly #stream: NodeJS.WriteStream;
  readonly #title: string;
  #first: { readonly atMs: number; readonly doneBytes: number } | undefined;
  #drawnAtMs = Number.NEGATIVE_INFINITY;

  constructor(stream: NodeJS.WriteStream, title: string) {
    this.#stream = stream;
    this.#title = title;
  }

  update({ doneBytes, totalBytes }: Progress): void {
    const nowMs = performance.now();
    const { isTTY, columns } = this.#stream;
    if (!this.#first) this.#stream.write(`${this.#title}\n`);
    this.#first ??= { atMs: nowMs, doneBytes };
    if (nowMs - this.#drawnAtMs < (isTTY ? REDRAW_MS : LOG_EVERY_MS) && doneBytes < totalBytes) return;
    this.#drawnAtMs = nowMs;
    const share = totalBytes > 0 ? Math.min(1, doneBytes / totalBytes) : 1;
    const bar = "█".repeat(Math.floor(share * BAR_CELLS)).padEnd(BAR_CELLS, "░");
    const bytesPerSecond = (doneBytes - this.#first.doneBytes) / Math.max((nowMs - this.#first.atMs) / 1000, 0.001);
    const amounts = `${megabytes(doneBytes)} of ${megabytes(totalBytes)} MB, ${megabytes(bytesPerSecond)} MB/s`;
    const line = `${bar} ${Math.floor(share * 100)}%  ${amounts}`;
    // A line that wraps could not be erased.
    this.#stream.write(isTTY ? ERASE_LINE + line.slice(0, (columns || 80) - 1) : `${line}\n`);
  }

  end(): void {
    if (this.#first && this.#stream.isTTY) this.#stream.write("\n");
  }
}

function megabytes(bytes: number): string {
  return Math.round(bytes / 1e6).toLocaleString("en");
}
