import { invalidField, LIMITS } from "@slipstream/protocol";

/** A number as Python reads it from JSON: `1.0` is a float, and an integer keeps all of its digits. */
export class JsonNumber {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Copies a JSON value, with `change` applied to each string and key. Undefined members are left out. */
export function copyData(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => copyData(item, change));
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return Object.fromEntries(members.map(([key, member]) => [change(key), copyData(member, change)]));
}

/** Parses the arguments of one conversation's calls. Templates run on the event loop, so their sum is bounded. */
export class TemplateArguments {
  readonly #change: (text: string) => string;
  #argumentValues = 0;

  /** `change` is applied to each string and key. */
  constructor(change: (text: string) => string) {
    this.#change = change;
  }

  /** As Python parses them. `JSON.parse` alone would round numbers, and put numeric keys first. */
  parse(text: string, field: string): unknown {
    const change = this.#change;
    if (text.trim() === "") return {};
    checkArguments(text, field);
    const tagged = text.replace(STRING_OR_NUMBER, (literal) => {
      this.#count(field);
      return literal.startsWith('"') ? `"s${literal.slice(1)}` : `"n${literal}"`;
    });
    const untag = (value: unknown, depth: number): unknown => {
      if (typeof value === "string") return value[0] === "s" ? change(value.slice(1)) : new JsonNumber(value.slice(1));
      this.#count(field);
      if (typeof value !== "object" || value === null) return value;
      if (depth > LIMITS.jsonDepth) throw invalidField(field, `must be nested at most ${LIMITS.jsonDepth} deep`);
      if (Array.isArray(value)) return value.map((item) => untag(item, depth + 1));
      return new Map(Object.entries(value).map(([key, member]) => [change(key.slice(1)), untag(member, depth + 1)]));
    };
    return untag(JSON.parse(tagged), 1);
  }

  #count(field: string): void {
    if (++this.#argumentValues <= LIMITS.argumentValues) return;
    throw invalidField(field, `takes the arguments of all calls past ${LIMITS.argumentValues} keys and values`);
  }
}

export function checkArguments(text: string, field: string): void {
  if (!isJsonObject(text)) throw invalidField(field, "must be the text of a JSON object");
}

function isJsonObject(text: string): boolean {
  try {
    JSON.parse(text);
    return text.trimStart().startsWith("{");
  } catch {
    return false;
  }
}
