/** Python's filters and operators, where the library's are missing or take fewer kinds of value. */
import type { Environment } from "@huggingface/jinja";
import { isTrue, listOf, NOTHING, toValue } from "./jinja-values.ts";
import { equal, str, type Value } from "./python-values.ts";

/** What a loop over the value sees. An undefined value has no items. */
export function itemsOf(value: Value): readonly Value[] {
  if (value.type === "ArrayValue" || value.type === "TupleValue") return value.value;
  if (value.type === "StringValue") return [...value.value].map(toValue);
  if (value.type === "ObjectValue") return [...value.value.keys()].map(toValue);
  if (value.type === "UndefinedValue") return [];
  throw new Error(`${str(value)} is not iterable`);
}

export function contains(container: Value, item: Value): boolean {
  if (container.type !== "StringValue") return itemsOf(container).some((other) => equal(item, other));
  if (item.type !== "StringValue") throw new Error("only a string can be in a string");
  return container.value.includes(item.value);
}

/** `select`, `reject`, `selectattr` and `rejectattr`. */
export function select(filter: string, operand: Value, args: readonly Value[], scope: Environment): Value {
  const [path, test, other = NOTHING] = filter.endsWith("attr") ? args : [undefined, ...args];
  const passes = (value: Value): boolean => {
    const name = test && str(test);
    if (name === undefined) return isTrue(value);
    if (["equalto", "eq", "==", "ne", "!="].includes(name)) return equal(value, other) !== ["ne", "!="].includes(name);
    if (name === "in") return contains(other, value);
    const libraryTest = scope.tests.get(name);
    if (libraryTest === undefined) throw new Error(`there is no test named ${name}`);
    return libraryTest(value as never, other as never);
  };
  const keys = path ? str(path).split(".") : [];
  const items = isTrue(operand) ? itemsOf(operand) : [];
  return listOf(items.filter((item) => passes(keys.reduce(memberOf, item)) === filter.startsWith("select")));
}

function memberOf(value: Value, key: string): Value {
  return (value.value instanceof Map && value.value.get(key)) || NOTHING;
}

/** `min` and `max`. */
export function extreme(filter: string, operand: Value): Value {
  const [first = NOTHING, ...others] = itemsOf(operand);
  const isBelow = (a: Value, b: Value): boolean => (a.value as number) < (b.value as number);
  return others.reduce(
    (best, item) => ((filter === "min" ? isBelow(item, best) : isBelow(best, item)) ? item : best),
    first,
  );
}

/** `str.format`, for fields that are empty or a position. */
export function format(pattern: string, args: readonly Value[]): string {
  let next = 0;
  return pattern.replace(/\{\{|\}\}|\{([^{}]*)\}/g, (match, field: string | undefined) => {
    if (field === undefined) return match.charAt(0);
    const value = args[field === "" ? next++ : Number(field)];
    if (value === undefined) throw new Error(`format() cannot fill ${match}`);
    return str(value);
  });
}
