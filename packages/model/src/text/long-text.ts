/**
 * The tokenizer takes about 600 bytes for each token of a text, and slows once those leave the processor's caches. So a
 * long text is encoded in parts, cut only where the tokenizer itself shows that a cut changes no token.
 */
import type { Encoding, Tokenizer } from "tokenizers";

const PART_CHARS = 1 << 14;
/** How much of either side a cut is tried on. */
const TRIAL_CHARS = 128;
/** Where a cut is tried: between words, at the start of a line, before punctuation, or before any single space. */
const PLACES = [/\p{L}(?= \p{L})/u, /\S\n\n?(?=\p{L})/u, /\p{L}(?=\p{P})/u, /\S(?= \S)/u];

interface Cut {
  readonly index: number;
  /** The tokens that met there in its trial. */
  readonly before: number | undefined;
  readonly after: number | undefined;
}

export async function encodeInParts(
  tokenizer: Tokenizer,
  text: string,
  addSpecialTokens: boolean,
): Promise<Int32Array> {
  const idsOf = async (part: string) => takeIds(await tokenizer.encode(part, null, { addSpecialTokens: false }));
  const parts = text.length > PART_CHARS ? await encodeParts(text, idsOf) : undefined;
  if (parts === undefined) return Int32Array.from(takeIds(await tokenizer.encode(text, null, { addSpecialTokens })));

  const framed = await tokenizer.encode("a", null, { addSpecialTokens });
  const [frame, isAdded] = [framed.getIds(), framed.getSpecialTokensMask()];
  const pieces = [frame.slice(0, isAdded.indexOf(0)), ...parts, frame.slice(isAdded.lastIndexOf(0) + 1)];
  const tokens = new Int32Array(pieces.reduce((sum, { length }) => sum + length, 0));
  let offset = 0;
  for (const piece of pieces) {
    tokens.set(piece, offset);
    offset += piece.length;
  }
  return tokens;
}

/**
 * An encoding holds 150 bytes a token that the garbage collector cannot see, and so leaves for long. It has no `free`,
 * but truncating to nothing moves them to its overflow, and the next truncation replaces that.
 */
function takeIds(encoding: Encoding): number[] {
  const ids = encoding.getIds();
  encoding.truncate(0);
  encoding.pad(2);
  encoding.truncate(1);
  return ids;
}

type IdsOf = (text: string) => Promise<number[]>;

/**
 * Gives up if the tokens that meet at a cut are not those of its trial. Where they are, the result is exact even for
 * merges that cross words: a list of tokens is its text's byte-pair encoding if each neighbouring pair is its own.
 */
async function encodeParts(text: string, idsOf: IdsOf): Promise<Int32Array[] | undefined> {
  const parts: Int32Array[] = [];
  let start: Cut | undefined;
  do {
    const end = await nextCut(text, start?.index ?? 0, idsOf);
    const ids = await idsOf(text.slice(start?.index, end?.index));
    if ((start && ids[0] !== start.after) || (end && ids.at(-1) !== end.before)) return undefined;
    parts.push(Int32Array.from(ids));
    start = end;
  } while (start !== undefined);
  return parts;
}

async function nextCut(text: string, startIndex: number, idsOf: IdsOf): Promise<Cut | undefined> {
  for (let from = startIndex + PART_CHARS; from < text.length; from += PART_CHARS) {
    for (const pattern of PLACES) {
      const place = pattern.exec(text.slice(from, from + PART_CHARS));
      if (place === null) continue;
      const index = from + place.index + place[0].length;
      const [left, right] = [text.slice(index - TRIAL_CHARS, index), text.slice(index, index + TRIAL_CHARS)];
      const [before, after, whole] = await Promise.all([idsOf(left), idsOf(right), idsOf(left + right)]);
      if (`${before},${after}` === `${whole}`) return { index, before: before.at(-1), after: after[0] };
    }
  }
  return undefined;
}
