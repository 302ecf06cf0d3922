import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

const string = { type: "string" };
const integer = { type: "integer" };
const object = (properties: object, changes: object = {}) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...changes,
});
const list = (items: unknown, changes: object = {}) => ({ type: "array", items, ...changes });
const formatted = (...names: string[]) =>
  object(Object.fromEntries(names.map((format) => [format, { ...string, format }])));

/** Twenty schemas, which between them have every keyword that is enforced. */
export const SCHEMAS: Readonly<Record<string, object>> = {
  person: object({ name: string, age: { ...integer, minimum: 0, maximum: 120 }, student: { type: "boolean" } }),
  optional: object({ title: string, year: integer, rating: { type: "number" }, note: string }, { required: ["year"] }),
  sentiment: object({
    label: { enum: ["positive", "negative", "neutral"] },
    score: { type: "number", minimum: 0, maximum: 1 },
  }),
  tags: list({ ...string, minLength: 2, maxLength: 12 }, { minItems: 2, maxItems: 5 }),
  tuple: list(false, {
    prefixItems: [string, { type: "number", exclusiveMinimum: -2.5, exclusiveMaximum: 100 }, { type: "null" }],
    minItems: 3,
  }),
  order: object({
    id: { ...string, pattern: "^[A-Z]{2}-\\d{4}$" },
    lines: list(object({ item: string, count: { ...integer, exclusiveMinimum: 0 } }), { minItems: 1, maxItems: 3 }),
  }),
  times: formatted("date", "time", "date-time", "duration"),
  addresses: formatted("email", "hostname", "uri"),
  identifiers: formatted("ipv4", "ipv6", "uuid"),
  tree: {
    $ref: "#/$defs/node",
    $defs: { node: object({ value: integer, children: list({ $ref: "#/$defs/node" }, { maxItems: 2 }) }) },
  },
  chain: object({ word: string, next: { anyOf: [{ $ref: "#" }, { type: "null" }] } }),
  shapes: {
    oneOf: [
      object({ kind: { const: "circle" }, radius: { type: "number" } }),
      object({ kind: { const: "square" }, side: integer }),
    ],
  },
  merged: {
    allOf: [
      { type: "object", properties: { a: { ...integer, minimum: 3 } }, required: ["a"] },
      { properties: { a: { maximum: 7 }, b: string }, required: ["b"] },
    ],
  },
  counts: {
    type: "object",
    propertyNames: { pattern: "^[a-z]+$", maxLength: 6 },
    additionalProperties: { ...integer, format: "int32" },
  },
  open: object({ id: integer }, { additionalProperties: string }),
  nullable: object({
    city: { type: ["string", "null"] },
    zip: { type: ["integer", "null"], minimum: 10_000, maximum: 99_999 },
  }),
  korean: object({
    이름: { ...string, pattern: "^[가-힣]{2,4}$" },
    도시: { enum: ["서울", "부산"] },
    'a"b\\': { const: "🧑‍🚀\n" },
  }),
  constants: list({ enum: [1, 2.5, "x", null, true, [1], { a: "b" }] }, { maxItems: 4 }),
  summary: object({
    summary: { ...string, minLength: 1, maxLength: 200 },
    quote: { ...string, pattern: '^".{1,8}"$' },
  }),
  anything: object({ data: {}, extra: { type: "object" } }),
};

const ajv = formats.default(new Ajv2020({ strict: false }));

/** By a validator that shares no code with the grammars. */
export function isValid(schema: object, text: string): boolean {
  try {
    return ajv.validate(schema, JSON.parse(text));
  } catch (error) {
    if (error instanceof SyntaxError) return false;
    throw error;
  }
}
