import type { Draft, Drafter, DraftSubject } from "../draft/drafter.ts";

/** What a scripted drafter does when it is asked. It may call `send` at any time, any number of times. */
export type DraftScript = (right: Draft, send: (draft: Draft) => void) => void;

/** Knows each subject's whole output, and gives the script the draft that would be right. */
export function scriptedDrafter(outputOf: (subject: DraftSubject) => readonly number[], script: DraftScript) {
  const open = new Set<DraftSubject>();
  const drafter: Drafter = {
    open(subject, onDraft) {
      const output = outputOf(subject);
      open.add(subject);
      return {
        follow(aheadTokens) {
          const from = subject.length - subject.request.prompt.length;
          // Past the output's end it goes on, as a real drafter may.
          const tokens = Array.from({ length: aheadTokens }, (_, index) => output[from + index] ?? 1);
          script({ start: subject.length, tokens, confidences: tokens.map(() => 0.99) }, onDraft);
        },
        close: () => void open.delete(subject),
      };
    },
  };
  return { drafter, open };
}

export const ALWAYS_RIGHT: DraftScript = (right, send) => send(right);

/** Mostly right; at random wrong from some token on, malformed, silent, late or repeated long after. */
export function erratic(seed: number): DraftScript {
  let state = seed + 1;
  const below = (count: number): number => {
    state = (state * 48_271) % (2 ** 31 - 1);
    return state % count;
  };
  return (right, send) => {
    const { start, tokens, confidences } = right;
    // Half the time among the first two, since a small step verifies no more.
    const spoilt = (value: number): number[] => tokens.with(below(below(2) ? tokens.length : 2) % tokens.length, value);
    const drafts: Draft[] = [
      ...Array<Draft>(8).fill(right),
      ...Array<Draft>(4).fill({ ...right, tokens: spoilt(below(199)) }),
      { ...right, tokens: spoilt([-1, 0.5, Number.NaN, 2 ** 31, 1e6][below(5)] as number) },
      { ...right, start: [start - 1, start + 1, -5, 0, Number.NaN][below(5)] as number },
      { ...right, confidences: confidences.slice(below(3)).map(() => [Number.NaN, -1, Infinity][below(3)] as number) },
      { ...right, tokens: Array(1000).fill(tokens).flat(), confidences: [] },
    ];
    const deliver = (): void => send(drafts[below(drafts.length)] as Draft);
    const timing = below(12);
    if (timing < 8) deliver();
    else if (timing < 10) setImmediate(deliver);
    if (timing === 10 || timing === 0) setTimeout(deliver, below(4));
  };
}
