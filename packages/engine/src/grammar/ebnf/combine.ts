import { unescape as unescapeUri } from "node:querystring";
import { isRecord } from "@slipstream/protocol";
import { Refusal } from "./rules.ts";
import {
  commonTypes,
  commonValues,
  ownShape,
  type Part,
  readKeywords,
  refusal,
  type Shape,
  TYPES,
  typeOf,
} from "./shapes.ts";

/** References and combinations can multiply a small schema. */
const MAX_STEPS = 100_000;

const LOWER_BOUNDS = ["minLength", "minItems", "minimum", "exclusiveMinimum"] as const;
const UPPER_BOUNDS = ["maxLength", "maxItems", "maximum", "exclusiveMaximum"] as const;

/** Works `$ref`, `allOf`, `anyOf` and `oneOf` out of one document's schemas. */
export class Combiner {
  readonly #document: unknown;
  #steps = 0;

  constructor(document: unknown) {
    this.#document = document;
  }

  /** A value is valid when it has any of these shapes. `followed` are the references that led here. */
  shapesOf(part: Part, followed: readonly string[] = []): Shape[] {
    return part.reduce<Shape[]>(
      (shapes, { schema, path }) => this.#product(shapes, this.#read(schema, path, followed), path),
      [{}],
    );
  }

  #read(schema: unknown, path: string, followed: readonly string[]): Shape[] {
    const keywords = readKeywords(schema, path);
    const { $ref, allOf = [], anyOf, oneOf } = keywords;
    let shapes = [ownShape(keywords, path)];
    const narrowed = (other: unknown, place: string) =>
      this.#product(shapes, this.#read(other, `${path}/${place}`, followed), path);
    if ($ref !== undefined) {
      if (followed.includes($ref)) throw refusal(path, "$ref", "leads back to itself");
      shapes = this.#product(shapes, this.#read(this.#resolve($ref, path), $ref, [...followed, $ref]), path);
    }
    for (const [index, other] of allOf.entries()) shapes = narrowed(other, `allOf/${index}`);
    if (anyOf) shapes = anyOf.flatMap((other, index) => narrowed(other, `anyOf/${index}`));
    if (oneOf === undefined) return shapes;
    const branches = oneOf.map((other, index) => narrowed(other, `oneOf/${index}`));
    const earlier: Shape[] = [];
    for (const branch of branches) {
      if (!branch.every((shape) => earlier.every((other) => this.#areApart(shape, other, path)))) {
        throw refusal(path, "oneOf", "has branches that no type or required constant tells apart; use anyOf");
      }
      earlier.push(...branch);
    }
    return earlier;
  }

  #resolve(reference: string, path: string): unknown {
    const [start, ...keys] = reference.split("/");
    let target = start === "#" ? this.#document : undefined;
    for (const key of keys) {
      const name = unescapeUri(key).replaceAll("~1", "/").replaceAll("~0", "~");
      const isThere = (isRecord(target) || Array.isArray(target)) && Object.hasOwn(target, name);
      target = isThere ? (target as Record<string, unknown>)[name] : undefined;
    }
    if (target === undefined) throw refusal(path, "$ref", 'must point into this schema, as "#/$defs/name" does');
    return target;
  }

  #product(left: readonly Shape[], right: readonly Shape[], path: string): Shape[] {
    this.#spend(left.length * right.length);
    return left.flatMap((one) => right.map((other) => both(one, other, path)));
  }

  /** True only where it is certain that no value has both shapes. */
  #areApart(left: Shape, right: Shape, path: string): boolean {
    this.#spend(1);
    const shape = both({ types: left.types, values: left.values }, { types: right.types, values: right.values }, path);
    if (isEmpty(shape)) return true;
    if (shape.types?.join() !== "object") return false;
    const { required = [], properties } = both(left, right, path);
    return required.some((name) => this.shapesOf(properties?.get(name) ?? []).every(isEmpty));
  }

  #spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > MAX_STEPS) throw new Refusal(`is too large: its parts combine in over ${MAX_STEPS} ways`);
  }
}

/** Its listed values that are of its types, or undefined if it lists none. */
export function valuesOf({ values, types = TYPES }: Shape): unknown[] | undefined {
  return values?.filter((value) => commonTypes([typeOf(value)], types).includes(typeOf(value)));
}

function isEmpty(shape: Shape): boolean {
  return shape.types?.length === 0 || valuesOf(shape)?.length === 0;
}

/** The values that have both shapes. */
function both(left: Shape, right: Shape, path: string): Shape {
  const shape: Shape = {};
  const join = <Key extends keyof Shape>(
    key: Key,
    merge: (a: NonNullable<Shape[Key]>, b: NonNullable<Shape[Key]>) => Shape[Key],
  ) => {
    const a: Shape[Key] = left[key];
    const b: Shape[Key] = right[key];
    const joined = a !== undefined && b !== undefined ? merge(a, b) : (a ?? b);
    if (joined !== undefined) shape[key] = joined;
  };
  const concatenate = <Item>(a: readonly Item[], b: readonly Item[]) => [...new Set([...a, ...b])];
  join("types", commonTypes);
  join("values", commonValues);
  join("patterns", concatenate);
  join("required", concatenate);
  for (const key of LOWER_BOUNDS) join(key, Math.max);
  for (const key of UPPER_BOUNDS) join(key, Math.min);
  for (const key of ["items", "additionalProperties", "propertyNames"] as const) join(key, concatenate);
  join("format", (a, b) => {
    if (a !== b) throw refusal(path, "format", "is given twice, and differently");
    return a;
  });
  if (left.prefixItems ?? right.prefixItems) {
    const length = Math.max(left.prefixItems?.length ?? 0, right.prefixItems?.length ?? 0);
    shape.prefixItems = Array.from({ length }, (_, index) =>
      [left, right].flatMap((each) => each.prefixItems?.[index] ?? each.items ?? []),
    );
  }
  if (left.properties ?? right.properties) {
    const names = [...(left.properties?.keys() ?? []), ...(right.properties?.keys() ?? [])];
    shape.properties = new Map(names.map((name) => [name, [left, right].flatMap((each) => propertyOf(each, name))]));
  }
  return shape;
}

export function propertyOf({ properties, additionalProperties = [] }: Shape, name: string): Part {
  return properties?.get(name) ?? additionalProperties;
}
