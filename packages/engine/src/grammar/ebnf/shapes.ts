/** A schema's own keywords, checked. Any keyword that is not known here is refused, never passed over. */
import { isRecord } from "@slipstream/protocol";
import * as z from "zod";
import { NUMBER_FORMATS, STRING_FORMATS } from "./formats.ts";
import { Refusal } from "./rules.ts";

export const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"] as const;
export type JsonType = (typeof TYPES)[number];

/** A schema inside another, not yet read, with its place for refusals. Where there are several, all must hold. */
export type Part = readonly { readonly schema: unknown; readonly path: string }[];

/** One kind of value that a schema accepts: a schema with no `$ref`, `allOf`, `anyOf` or `oneOf` at its top. */
export interface Shape {
  types?: readonly JsonType[];
  values?: readonly unknown[];
  format?: string;
  patterns?: readonly string[];
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  prefixItems?: readonly Part[];
  items?: Part;
  minItems?: number;
  maxItems?: number;
  properties?: ReadonlyMap<string, Part>;
  required?: readonly string[];
  additionalProperties?: Part;
  propertyNames?: Part;
}

/** Keywords that say nothing about which values are valid. */
const ANNOTATION =
  /^(title|description|default|examples?|deprecated|readOnly|writeOnly|discriminator|\$schema|\$comment|\$defs|definitions|x-.*)$/;
const SHOWN_LENGTH = 200;

const count = z.int("must be a whole number").min(0, "must not be negative");
const number = z.number("must be a number");
const text = z.string("must be a string");
const list = z.array(z.unknown(), "must be a list");
const type = z.enum(TYPES);
const isFormat = (name: string) => STRING_FORMATS.has(name) || NUMBER_FORMATS.has(name);

const keywords = z
  .object({
    $ref: text,
    allOf: list,
    anyOf: list,
    oneOf: list,
    type: z.union([type, z.array(type)], `must be one or a list of ${TYPES.join(", ")}`),
    enum: list,
    const: z.unknown(),
    format: text.refine(isFormat, `must be one of ${[...STRING_FORMATS.keys(), ...NUMBER_FORMATS.keys()].join(", ")}`),
    pattern: text,
    minLength: count,
    maxLength: count,
    minimum: number,
    maximum: number,
    exclusiveMinimum: number,
    exclusiveMaximum: number,
    prefixItems: list,
    items: z.unknown(),
    minItems: count,
    maxItems: count,
    uniqueItems: z.literal(false, "is not supported"),
    properties: z.custom<Record<string, unknown>>(isRecord, "must be an object"),
    required: z.array(text, "must be a list of names"),
    additionalProperties: z.unknown(),
    propertyNames: z.unknown(),
  })
  .partial();

export type Keywords = z.output<typeof keywords>;

export function refusal(path: string, keyword: string, problem: string): Refusal {
  const shown = (name: string) => JSON.stringify(name.slice(0, SHOWN_LENGTH));
  return new Refusal(`cannot be enforced: ${shown(keyword)} at ${shown(path)} ${problem}`);
}

export function readKeywords(schema: unknown, path: string): Keywords {
  if (typeof schema === "boolean") return schema ? {} : { enum: [] };
  if (!isRecord(schema)) throw refusal(path, "the schema", "must be an object");
  // Further down, an $id would change what each $ref below it means.
  const isKnown = (key: string) =>
    Object.hasOwn(keywords.shape, key) || ANNOTATION.test(key) || (key === "$id" && path === "#");
  const unknown = Object.keys(schema).find((key) => !isKnown(key));
  if (unknown !== undefined) throw refusal(path, unknown, "is not supported");
  const { data, error } = keywords.safeParse(schema);
  if (data === undefined) throw refusal(path, String(error.issues[0]?.path[0]), String(error.issues[0]?.message));
  return data;
}

/** The shape that the keywords give, apart from those that bring in other schemas. */
export function ownShape(all: Keywords, path: string): Shape {
  const { $ref, allOf, anyOf, oneOf, uniqueItems, type, enum: listed, const: only, pattern, ...others } = all;
  const { prefixItems, items, properties, additionalProperties, propertyNames, ...plain } = others;
  const part = (schema: unknown, place: string) => [{ schema, path: `${path}/${place}` }];
  const shape: Shape = plain;
  if (type !== undefined) shape.types = [type].flat();
  if (listed !== undefined) shape.values = listed;
  if (only !== undefined) shape.values = commonValues(listed ?? [only], [only]);
  if (pattern !== undefined) shape.patterns = [pattern];
  if (prefixItems) shape.prefixItems = prefixItems.map((item, index) => part(item, `prefixItems/${index}`));
  if (properties) {
    shape.properties = new Map(
      Object.entries(properties).map(([name, each]) => [name, part(each, `properties/${name}`)]),
    );
  }
  if (items !== undefined) shape.items = part(items, "items");
  if (additionalProperties !== undefined)
    shape.additionalProperties = part(additionalProperties, "additionalProperties");
  if (propertyNames !== undefined) shape.propertyNames = part(propertyNames, "propertyNames");
  return shape;
}

export function commonValues(left: readonly unknown[], right: readonly unknown[]): unknown[] {
  const spelled = new Set(right.map(canonical));
  return left.filter((value) => spelled.has(canonical(value)));
}

function canonical(value: unknown): string {
  const byKey = ([a]: [string, unknown], [b]: [string, unknown]) => (a < b ? -1 : 1);
  return JSON.stringify(value, (_, member) =>
    isRecord(member) ? Object.fromEntries(Object.entries(member).sort(byKey)) : member,
  );
}

export function typeOf(value: unknown): JsonType {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : (typeof value as JsonType);
}

export function commonTypes(left: readonly JsonType[], right: readonly JsonType[]): JsonType[] {
  const allows = (types: readonly JsonType[], each: JsonType) =>
    types.includes(each) || (each === "integer" && types.includes("number"));
  return TYPES.filter((each) => allows(left, each) && allows(right, each));
}
