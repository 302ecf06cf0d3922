import { Environment } from "@huggingface/jinja";
import type { Value } from "./python-values.ts";
import { JsonNumber } from "./template-data.ts";

const converter = new Environment();

/** The library exports its classes of value only through what it converts. */
function converted(plain: unknown): Value {
  const value = converter.set("value", plain);
  converter.variables.delete("value");
  return value as Value;
}

export function listOf(items: readonly Value[]): Value {
  return Object.assign(converted([]), { value: items });
}

/** Besides what the library takes, a `Map` is a dictionary in its own order, and a `JsonNumber` keeps its kind. */
export function toValue(plain: unknown): Value {
  if (typeof plain !== "object" || plain === null) return converted(plain);
  if (Array.isArray(plain)) return listOf(plain.map(toValue));
  if (plain instanceof JsonNumber) {
    const value = Number(plain.text);
    const isInteger = /^-?\d+$/.test(plain.text);
    return Object.assign(converted(isInteger ? 0 : 0.5), { value, digits: isInteger ? plain.text : undefined });
  }
  const members = plain instanceof Map ? [...plain] : Object.entries(plain);
  return Object.assign(converted({}), { value: new Map(members.map(([key, member]) => [key, toValue(member)])) });
}

export const NOTHING = toValue(undefined);

export function isTrue(value: Value): boolean {
  return (value as unknown as { __bool__(): { value: boolean } }).__bool__().value;
}
