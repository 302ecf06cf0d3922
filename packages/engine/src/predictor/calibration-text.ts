import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { TextCodec } from "@slipstream/model";
import { decodeText, SlipstreamError } from "@slipstream/protocol";

const MOST_CHUNK_TOKENS = 512;
const LEAST_TOKENS = 4096;
const MOST_TOKENS = 40_960;
/** Far more than `MOST_TOKENS` take in any language. */
const MOST_BYTES = 1 << 20;
const HELD_OUT_SHARE = 1 / 5;

/** A chunk is `chunkTokens` inputs, and then the token that follows the last of them. */
export interface CalibrationText {
  readonly chunkTokens: number;
  readonly fitted: readonly (readonly number[])[];
  readonly heldOut: readonly (readonly number[])[];
}

/** Cuts the start of a file into chunks that each begin as a prompt does, and holds out the last fifth. */
export async function readCalibrationText(
  path: string,
  codec: TextCodec,
  contextTokens: number,
): Promise<CalibrationText> {
  const tokens = await codec.encode(await readStart(path), { addSpecialTokens: false });
  if (tokens.length < LEAST_TOKENS) {
    const advice = `calibration needs ${LEAST_TOKENS}, and does best with ${MOST_TOKENS}`;
    throw new SlipstreamError("invalid_argument", `${path} has ${tokens.length} tokens; ${advice}`);
  }
  const opening = await codec.encode("");
  const chunkTokens = Math.min(MOST_CHUNK_TOKENS, contextTokens);
  const textTokens = chunkTokens + 1 - opening.length;
  const count = Math.floor(Math.min(tokens.length / textTokens, MOST_TOKENS / chunkTokens));
  const chunks = Array.from({ length: count }, (_, i) => [
    ...opening,
    ...tokens.subarray(i * textTokens, (i + 1) * textTokens),
  ]);
  const heldOut = chunks.splice(-Math.ceil(count * HELD_OUT_SHARE));
  return { chunkTokens, fitted: chunks, heldOut };
}

/** What an editor does not show changes nothing: line ends, trailing and no-break spaces, how accents are composed. */
async function readStart(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MOST_BYTES })).catch((cause: Error) => {
    throw new SlipstreamError("invalid_argument", `cannot read ${path}: ${cause.message}`, { cause });
  });
  const startsCharacter = (byte: number): boolean => (byte & 0xc0) !== 0x80;
  const whole = bytes.length > MOST_BYTES ? bytes.subarray(0, bytes.findLastIndex(startsCharacter)) : bytes;
  const text = decodeText(whole, path);
  if (text.includes("\0")) throw new SlipstreamError("invalid_argument", `${path}: not plain text; save it as UTF-8`);
  const lines = text
    .normalize()
    .replaceAll("\u00a0", " ")
    .split(/\r\n?|\n/);
  return lines
    .map((line) => line.trimEnd())
    .join("\n")
    .trim();
}
