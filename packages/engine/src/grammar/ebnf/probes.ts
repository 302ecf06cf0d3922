/**
 * Counting a string in a grammar takes a state for each character, and each state a pass over the vocabulary to compile.
 * So a grammar leaves a long string's `maxLength` to its cursor, and only shows that it is inside one, by allowing that
 * limit's probe: a token past the model's own, spelled `PROBE_BYTE` and then the limit's index.
 */

/** UTF-8 has no use for it. */
export const PROBE_BYTE = 0xff;
/** The last stands for no limit, so only free text allows it. */
export const PROBE_COUNT = 256;
/** A grammar counts up to this many characters itself. */
export const MOST_COUNTED = 32;
