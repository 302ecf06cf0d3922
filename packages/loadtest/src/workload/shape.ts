/** Both ends are included. */
export interface Range {
  readonly min: number;
  readonly max: number;
}

/** The sizes of a generated workload. */
export interface Shape {
  readonly clients: number;
  readonly conversations: number;
  readonly turns: number;
  /** Tokens that all conversations of a pass begin with. */
  readonly prefixTokens: number;
  /** New tokens in each turn's prompt. */
  readonly promptTokens: Range;
  readonly outputTokens: Range;
}

const range = (min: number, max = min): Range => ({ min, max });
const PLAIN = { turns: 1, prefixTokens: 0 };

export const SHAPES = {
  solo: { ...PLAIN, clients: 1, conversations: 3, promptTokens: range(64), outputTokens: range(256) },
  chat: { ...PLAIN, clients: 16, conversations: 32, promptTokens: range(16, 256), outputTokens: range(64, 256) },
  long: { ...PLAIN, clients: 2, conversations: 2, promptTokens: range(3072), outputTokens: range(128) },
  prefix: {
    ...PLAIN,
    clients: 16,
    conversations: 32,
    prefixTokens: 1024,
    promptTokens: range(64),
    outputTokens: range(64),
  },
  "multi-turn": {
    ...PLAIN,
    clients: 8,
    conversations: 8,
    turns: 4,
    promptTokens: range(64, 192),
    outputTokens: range(32, 96),
  },
} as const satisfies Record<string, Shape>;

export function describeShape(shape: Shape): string {
  const show = ({ min, max }: Range): string => (min === max ? `${min}` : `${min}–${max}`);
  const turns = shape.turns > 1 ? `${shape.turns} turns of ` : "";
  const prefix = shape.prefixTokens > 0 ? `${shape.prefixTokens} shared, then ` : "";
  return `${prefix}${turns}${show(shape.promptTokens)} in / ${show(shape.outputTokens)} out`;
}
