import { setTimeout as sleep } from "node:timers/promises";
import { listFiles, modelInfo } from "@huggingface/hub";
import { parseAs, SlipstreamError } from "@slipstream/protocol";
import { z } from "zod";
import { readText } from "../json.ts";
import { COMMIT, type Tree, treeSchema } from "./cache.ts";
import type { HubSettings } from "./settings.ts";

/** How long the hub may send nothing, before its answer or in the middle of it. */
const SILENCE_MS = 60_000;
const RETRY_DELAYS_MS = [250, 1000, 3000];

/** One model on the hub. A fault that may pass is an `unavailable` error. */
export class HubClient {
  readonly #id: string;
  readonly #endpoint: string;
  readonly #token: string | undefined;
  readonly #signal: AbortSignal | undefined;

  static async open(id: string, settings: HubSettings, signal: AbortSignal | undefined): Promise<HubClient> {
    const token = (settings.token ?? (await readText(settings.tokenPath)))?.trim() || undefined;
    // Checked here because fetch would quote the token in its own error.
    if (token && /[^!-~]/.test(token)) throw new SlipstreamError("unauthenticated", "HF_TOKEN is not a valid token");
    return new HubClient(id, settings.endpoint, token, signal);
  }

  private constructor(id: string, endpoint: string, token: string | undefined, signal: AbortSignal | undefined) {
    this.#id = id;
    this.#endpoint = endpoint;
    this.#token = token;
    this.#signal = signal;
  }

  async resolveCommit(revision: string): Promise<string> {
    const info = await this.retry(() =>
      modelInfo({ name: this.#id, revision, additionalFields: ["sha"], ...this.#libraryOptions() }),
    );
    return parseAs(z.object({ sha: z.string().regex(COMMIT) }), info, `the hub's answer for ${this.#id}`).sha;
  }

  listTree(commit: string): Promise<Tree> {
    return this.retry(async () => {
      const files: [string, unknown][] = [];
      for await (const file of listFiles({
        repo: this.#id,
        revision: commit,
        recursive: true,
        ...this.#libraryOptions(),
      })) {
        const { type, path, size, oid, lfs, xetHash } = file;
        if (type !== "file") continue;
        files.push([path, { size, blob_id: oid, lfs_sha256: lfs?.oid, lfs_size: lfs?.size, xet_hash: xetHash }]);
      }
      return parseAs(treeSchema, Object.fromEntries(files), `the hub's listing of ${this.#id}`);
    });
  }

  /** A file's bytes from `startBytes` on. */
  async *read(commit: string, name: string, startBytes: number): AsyncGenerator<Uint8Array> {
    const connection = new AbortController();
    const silence = setTimeout(() => connection.abort(new Error("the download stalled")), SILENCE_MS);
    try {
      const path = name.split("/").map(encodeURIComponent).join("/");
      const headers: Record<string, string> = startBytes > 0 ? { range: `bytes=${startBytes}-` } : {};
      const response = await this.#fetch(
        `${this.#endpoint}/${this.#id}/resolve/${commit}/${path}`,
        headers,
        connection.signal,
      );
      // A server may ignore the range and send everything.
      let skipBytes = response.status === 206 ? 0 : startBytes;
      for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
        silence.refresh();
        if (chunk.length > skipBytes) yield chunk.subarray(skipBytes);
        skipBytes = Math.max(0, skipBytes - chunk.length);
      }
    } catch (error) {
      throw this.#asFault(error);
    } finally {
      clearTimeout(silence);
      connection.abort();
    }
  }

  /** Tries again after a fault that may pass. The count of tries starts afresh whenever `progress` has moved. */
  async retry<T>(attempt: () => Promise<T>, progress: () => number = () => 0): Promise<T> {
    for (let failures = 0; ; failures++) {
      const before = progress();
      try {
        return await attempt();
      } catch (error) {
        const fault = this.#asFault(error);
        if (progress() > before) failures = 0;
        const delayMs = RETRY_DELAYS_MS[failures];
        if (fault.code !== "unavailable" || delayMs === undefined) throw fault;
        await sleep(delayMs);
      }
    }
  }

  #libraryOptions(): { hubUrl: string; fetch: typeof fetch } {
    return { hubUrl: this.#endpoint, fetch: (url) => this.#fetch(String(url), {}, AbortSignal.timeout(SILENCE_MS)) };
  }

  /** The token goes to the endpoint alone: fetch drops it when a download is redirected to another origin. */
  async #fetch(url: string, headers: Record<string, string>, deadline: AbortSignal): Promise<Response> {
    const authorize = this.#token && new URL(url).origin === new URL(this.#endpoint).origin;
    const response = await fetch(url, {
      headers: authorize ? { ...headers, authorization: `Bearer ${this.#token}` } : headers,
      signal: this.#signal ? AbortSignal.any([this.#signal, deadline]) : deadline,
    });
    if (response.ok) return response;
    await response.body?.cancel();
    throw this.#refusal(response);
  }

  #refusal({ status, headers }: Response): SlipstreamError {
    const id = this.#id;
    const page = `${this.#endpoint}/${id}`;
    const reason = headers.get("x-error-code");
    if (reason === "GatedRepo") {
      const advice = this.#token
        ? "with the account of HF_TOKEN"
        : "and set HF_TOKEN to an access token of that account";
      return new SlipstreamError("unauthenticated", `${id} is gated: accept its terms at ${page} ${advice}`);
    }
    if (reason === "RevisionNotFound") return new SlipstreamError("not_found", `${id} has no such revision`);
    if (status === 401 && this.#token) {
      return new SlipstreamError("unauthenticated", `the hub refused HF_TOKEN for ${id}: check that it is still valid`);
    }
    if (status === 401 || status === 404) {
      const advice = this.#token ? "HF_TOKEN needs access to it" : "set HF_TOKEN";
      return new SlipstreamError(
        "not_found",
        `${id} is neither a folder nor a model on the hub; if it is private, ${advice}`,
      );
    }
    if (status === 403) {
      const advice = this.#token ? "HF_TOKEN may lack access to it" : "if it is gated, set HF_TOKEN";
      return new SlipstreamError("unauthenticated", `${this.#endpoint} refused access to ${id} (403); ${advice}`);
    }
    const mayPass = status === 408 || status === 429 || status >= 500;
    return new SlipstreamError(mayPass ? "unavailable" : "internal", `cannot download ${page}: status ${status}`);
  }

  #asFault(error: unknown): SlipstreamError {
    if (this.#signal?.aborted) return new SlipstreamError("cancelled", `the download of ${this.#id} was cancelled`);
    if (error instanceof SlipstreamError) return error;
    const { message } = error instanceof Error && error.cause instanceof Error ? error.cause : (error as Error);
    return new SlipstreamError(
      "unavailable",
      `cannot download ${this.#id} from ${this.#endpoint}: ${message || error}`,
      {
        cause: error,
      },
    );
  }
}
