/**
 * JSON Schema as rules. XGrammar has a converter of its own, but what that allows is not always valid: control
 * characters in bounded strings, quotes under a pattern, a declared key written twice, anything at all under `allOf`.
 */
import { Combiner, propertyOf, valuesOf } from "./combine.ts";
import { STRING_FORMATS } from "./formats.ts";
import { numberRule } from "./numbers.ts";
import { type Alternative, literal, type Rules } from "./rules.ts";
import { type JsonType, type Part, refusal, type Shape, TYPES, typeOf } from "./shapes.ts";
import { otherKeyRule, type StringChoice, stringChoiceOf, stringRule } from "./strings.ts";

/** White space has an end, or a model could write it for ever. */
const MAX_INDENT = 24;
/** A greater `maxItems` is taken as this. */
const MOST_COUNTED_ITEMS = 1024;

const NUMBER_KEYWORDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "format"] as const;
const KEYWORDS_OF: Partial<Record<JsonType, readonly (keyof Shape)[]>> = {
  object: ["properties", "required", "additionalProperties", "propertyNames"],
  array: ["items", "prefixItems", "minItems", "maxItems"],
  string: ["patterns", "minLength", "maxLength", "format"],
  number: NUMBER_KEYWORDS,
  integer: NUMBER_KEYWORDS,
};

/** Rules for values that one schema accepts. Not for all of them: properties come in their declared order. */
export class SchemaRules {
  readonly root: string;
  readonly #rules: Rules;
  readonly #combiner: Combiner;
  /** Keeps this schema's rules apart from those of another, where the same `$ref` means something else. */
  readonly #scope: string;

  constructor(schema: unknown, rules: Rules) {
    this.#rules = rules;
    this.#combiner = new Combiner(schema);
    this.#scope = rules.add([]);
    this.root = this.#value([{ schema, path: "#" }]);
  }

  #value(part: Part): string {
    const schemas = [...new Set(part.map(({ schema }) => JSON.stringify(schema)))].join();
    const key = `${schemas.includes('"$ref"') ? this.#scope : "schema"} ${schemas}`;
    const path = part[0]?.path ?? "#";
    return this.#rules.shared(key, () => {
      const shapes = this.#combiner.shapesOf(part);
      const strings = stringChoiceOf(shapes.filter((shape) => typesOf(shape).includes("string")));
      return shapes.flatMap((shape) => this.#alternatives(shape, path, strings));
    });
  }

  #alternatives(shape: Shape, path: string, strings: StringChoice): Alternative[] {
    const values = valuesOf(shape);
    if (values !== undefined) {
      const other = values.map((value) => keywordFor(shape, typeOf(value))).find(Boolean);
      if (other) throw refusal(path, other === "patterns" ? "pattern" : other, "is not supported beside enum or const");
      return values.map((value) => [literal(JSON.stringify(value))]);
    }
    const types = typesOf(shape);
    return types
      .filter((type) => type !== "integer" || !types.includes("number"))
      .flatMap((type) => this.#typed(type, shape, path, strings));
  }

  #typed(type: JsonType, shape: Shape, path: string, strings: StringChoice): Alternative[] {
    if (type === "object") return this.#object(shape, path);
    if (type === "array") return this.#array(shape);
    if (type === "string") return [stringRule(shape, path, this.#rules, strings)];
    if (type === "null") return [[literal("null")]];
    if (type === "boolean") return [[literal("true")], [literal("false")]];
    return [[numberRule(shape, type === "integer", path, this.#rules)]];
  }

  /** Built from its end: `member` is any member that may come next, and `after` what may follow the one before. */
  #object(shape: Shape, path: string): Alternative[] {
    const rules = this.#rules;
    const required = new Set(shape.required);
    const names = [...new Set([...(shape.properties?.keys() ?? []), ...required])];
    const close = this.#spaced([literal("}")]);
    const memberOf = (key: Alternative, part: Part, next: string) => {
      const value = this.#value(part);
      return [":", ": "].map((colon) => [...key, literal(colon), value, next]);
    };

    let after = rules.reserve();
    const otherKey = this.#otherKey(shape, names, path);
    let member = rules.add(otherKey ? memberOf(otherKey, shape.additionalProperties ?? [], after) : []);
    let canClose = true;
    rules.define(after, [...close, ...this.#spaced([member], ",")]);
    for (const name of names.toReversed()) {
      const own = memberOf([literal(JSON.stringify(name))], propertyOf(shape, name), after);
      member = rules.add(required.has(name) ? own : [...own, [member]]);
      canClose &&= !required.has(name);
      after = rules.add([...(canClose ? close : []), ...this.#spaced([member], ",")]);
    }
    return [...(canClose ? [[literal("{}")]] : []), ...this.#spaced([member], "{")];
  }

  /** An object with `properties` gets other keys only if it has `additionalProperties` too. */
  #otherKey(shape: Shape, names: readonly string[], path: string): Alternative | undefined {
    const { properties, additionalProperties, propertyNames = [] } = shape;
    const isAnyName = this.#combiner
      .shapesOf(propertyNames)
      .some(({ types = ["string"], ...rest }) => types.includes("string") && Object.keys(rest).length === 0);
    if (names.length > 0 && !isAnyName)
      throw refusal(path, "propertyNames", "is not supported beside properties or required");
    const isClosed = additionalProperties
      ? additionalProperties.some(({ schema }) => schema === false)
      : properties !== undefined;
    if (isClosed) return undefined;
    if (names.length > 0) return otherKeyRule(names, this.#rules);
    return [this.#value([...propertyNames, { schema: { type: "string" }, path }])];
  }

  /** Built from its end, as an object is, with a rule for each count that matters. */
  #array({ prefixItems = [], items, minItems = 0, maxItems = Infinity }: Shape): Alternative[] {
    const rules = this.#rules;
    const close = this.#spaced([literal("]")]);
    const most = Math.min(maxItems, maxItems === Infinity ? Infinity : Math.max(minItems, MOST_COUNTED_ITEMS));
    const counted = most === Infinity ? Math.max(minItems, prefixItems.length) : most;
    let item = rules.reserve();
    const after = (count: number) => rules.add([...(count >= minItems ? close : []), ...this.#spaced([item], ",")]);
    rules.define(item, most === Infinity ? [[this.#value(items ?? []), after(Infinity)]] : []);
    for (let count = counted; count > 0; count--) {
      item = rules.add([[this.#value(prefixItems[count - 1] ?? items ?? []), after(count)]]);
    }
    return [...(minItems === 0 ? [[literal("[]")]] : []), ...this.#spaced([item], "[")];
  }

  /** `before`, white space, and `next`. One space is spelled out, since most tokens start with one. */
  #spaced(next: Alternative, before = ""): Alternative[] {
    const lead = (space: string) => (before + space === "" ? [] : [literal(before + space)]);
    return [
      [...lead(""), ...next],
      [...lead(" "), ...next],
      [...lead("\n"), this.#indent(MAX_INDENT), ...next],
    ];
  }

  #indent(most: number): string {
    return this.#rules.shared(`indent ${most}`, () => (most === 0 ? [[]] : [[], ["[ \\t]", this.#indent(most - 1)]]));
  }
}

function keywordFor(shape: Shape, type: JsonType): keyof Shape | undefined {
  return KEYWORDS_OF[type]?.find((keyword) => shape[keyword] !== undefined);
}

/** A schema with `properties` and no `type` accepts any number too, but an object is what is meant. */
function typesOf(shape: Shape): readonly JsonType[] {
  const meant = STRING_FORMATS.has(shape.format)
    ? ["string" as const]
    : TYPES.filter((type) => keywordFor(shape, type));
  return shape.types ?? (meant.length > 0 ? meant : TYPES);
}
