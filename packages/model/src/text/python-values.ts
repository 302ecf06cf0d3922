/** A value as the Jinja library holds it. */
export type Value =
  | { readonly type: "StringValue"; readonly value: string }
  | { readonly type: "IntegerValue" | "FloatValue"; readonly value: number; readonly digits?: string | undefined }
  | { readonly type: "BooleanValue"; readonly value: boolean }
  | { readonly type: "NullValue" | "UndefinedValue" | "FunctionValue"; readonly value: undefined }
  | { readonly type: "ArrayValue" | "TupleValue"; readonly value: readonly Value[] }
  | { readonly type: "ObjectValue" | "NamespaceValue"; readonly value: ReadonlyMap<string, Value> };

/** What `{{ value }}` prints: Python's `str`. */
export function str(value: Value): string {
  if (value.type === "StringValue") return value.value;
  return value.type === "UndefinedValue" ? "" : repr(value);
}

function repr(value: Value): string {
  switch (value.type) {
    case "StringValue":
      return quote(value.value);
    case "IntegerValue":
      return value.digits ?? String(value.value);
    case "FloatValue":
      return float(value.value);
    case "BooleanValue":
      return value.value ? "True" : "False";
    case "ArrayValue":
      return `[${value.value.map(repr).join(", ")}]`;
    case "TupleValue":
      return `(${value.value.map(repr).join(", ")}${value.value.length === 1 ? "," : ""})`;
    case "ObjectValue":
    case "NamespaceValue":
      return `{${[...value.value].map(([key, member]) => `${quote(key)}: ${repr(member)}`).join(", ")}}`;
    default:
      return "None";
  }
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", " ": " " };

function quote(text: string): string {
  const escaped = text.replace(/[\\\p{C}\p{Z}]/gu, (letter) => {
    const hex = letter.codePointAt(0)?.toString(16) ?? "";
    const [prefix, digits] = hex.length <= 2 ? ["x", 2] : hex.length <= 4 ? ["u", 4] : ["U", 8];
    return ESCAPES[letter] ?? `\\${prefix}${hex.padStart(digits, "0")}`;
  });
  return text.includes("'") && !text.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`;
}

function float(value: number): string {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e16)) return value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return Number.isInteger(value) ? value.toFixed(1) : String(value);
}

export interface JsonOptions {
  readonly ensureAscii: boolean;
  readonly indent: string | undefined;
  readonly separators: readonly string[] | undefined;
  readonly sortKeys: boolean;
}

/** Python's `json.dumps`. */
export function json(value: Value, options: JsonOptions, margin = "\n"): string {
  const { ensureAscii, indent, sortKeys } = options;
  const [comma, colon] = options.separators ?? [indent === undefined ? ", " : ",", ": "];
  const inner = margin + (indent ?? "");
  const string = (text: string): string => (ensureAscii ? escapeNonAscii(JSON.stringify(text)) : JSON.stringify(text));
  const list = (items: readonly string[]): string =>
    indent === undefined || items.length === 0 ? items.join(comma) : inner + items.join(comma + inner) + margin;
  switch (value.type) {
    case "StringValue":
      return string(value.value);
    case "ArrayValue":
    case "TupleValue":
      return `[${list(value.value.map((item) => json(item, options, inner)))}]`;
    case "ObjectValue":
    case "NamespaceValue": {
      const members = sortKeys ? [...value.value].sort(([a], [b]) => (a < b ? -1 : 1)) : [...value.value];
      return `{${list(members.map(([key, member]) => string(key) + colon + json(member, options, inner)))}}`;
    }
    case "IntegerValue":
    case "FloatValue":
      return repr(value);
    default:
      return JSON.stringify(value.value ?? null);
  }
}

function escapeNonAscii(text: string): string {
  return text.replace(/[\x7f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Python's `==`: by content, and never between a string and a number. */
export function equal(a: Value, b: Value): boolean {
  if (a.value instanceof Map && b.value instanceof Map) {
    const other = b.value;
    return a.value.size === other.size && [...a.value].every(([key, v]) => other.has(key) && equal(v, other.get(key)));
  }
  if (Array.isArray(a.value) && Array.isArray(b.value)) {
    const other = b.value;
    return a.value.length === other.length && a.value.every((item, i) => equal(item, other[i]));
  }
  const isNumber = ({ value }: Value): boolean => typeof value === "number" || typeof value === "boolean";
  if (isNumber(a) && isNumber(b)) return Number(a.value) === Number(b.value);
  return a.type === b.type && (a.type === "NullValue" || a.value === b.value);
}

/** Unlike JavaScript's, Python's white space includes U+001C to U+001F and U+0085, and leaves out U+FEFF. */
const WHITE_SPACE =
  "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a" +
  "\u2028\u2029\u202f\u205f\u3000";

export function strip(text: string, method: string, letters = WHITE_SPACE): string {
  const set = [...letters];
  let start = 0;
  let end = text.length;
  while (method !== "rstrip" && start < end) {
    const letter = set.find((candidate) => text.startsWith(candidate, start));
    if (!letter) break;
    start += letter.length;
  }
  while (method !== "lstrip" && start < end) {
    const letter = set.find((candidate) => text.endsWith(candidate, end));
    if (!letter) break;
    end -= letter.length;
  }
  return text.slice(start, end);
}

/** A string's length counts code points. */
export function stringLength(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}
