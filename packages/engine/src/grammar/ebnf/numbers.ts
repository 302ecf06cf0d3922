import type { DFA } from "refa";
import { automatonRule, complement, intersection, matching } from "./automata.ts";
import { NUMBER_FORMATS } from "./formats.ts";
import type { Rules } from "./rules.ts";
import { refusal, type Shape } from "./shapes.ts";

/** Numbers have an end, or a model could write digits for ever. This many hold any 64-bit integer. */
const WHOLE_DIGITS = 20;
const WHOLE = `(0|[1-9]\\d{0,${WHOLE_DIGITS - 1}})`;
/** Two decimals with no more digits than this are never the same double. */
const EXACT_DIGITS = 15;
const BOUNDS = [
  { keyword: "minimum", side: 1, isExclusive: false },
  { keyword: "exclusiveMinimum", side: 1, isExclusive: true },
  { keyword: "maximum", side: -1, isExclusive: false },
  { keyword: "exclusiveMaximum", side: -1, isExclusive: true },
] as const;

const DECIMAL = new Intl.NumberFormat("en", { useGrouping: false, maximumSignificantDigits: 17 });

/** A number with bounds is written without an exponent. */
export function numberRule(shape: Shape, isInteger: boolean, path: string, rules: Rules): string {
  const size = NUMBER_FORMATS.get(shape.format) ?? Infinity;
  const limits = {
    ...shape,
    minimum: Math.max(shape.minimum ?? -size, -size),
    maximum: Math.min(shape.maximum ?? size, size),
  };
  const bounds = BOUNDS.flatMap(({ keyword, ...bound }) => {
    const value = limits[keyword];
    if (value === undefined || !Number.isFinite(value)) return [];
    if (value !== 0 && Math.abs(value) < 10 ** -EXACT_DIGITS) throw refusal(path, keyword, "is too close to zero");
    const clamped = Math.sign(value) * Math.min(Math.abs(value), 10 ** WHOLE_DIGITS);
    const [whole = "", fraction = ""] = DECIMAL.format(Math.abs(clamped)).split(".");
    return { ...bound, sign: Math.sign(value), whole, fraction };
  });
  return rules.shared(JSON.stringify([isInteger, bounds]), () => [
    [automatonRule(numbers(bounds, isInteger), [], rules)],
  ]);
}

interface Bound {
  /** 1 where numbers must be above it, and -1 where below. */
  readonly side: number;
  readonly isExclusive: boolean;
  readonly sign: number;
  readonly whole: string;
  readonly fraction: string;
}

function numbers(bounds: readonly Bound[], isInteger: boolean): DFA {
  if (!isInteger && bounds.length === 0) return matching(`^-?${WHOLE}(\\.\\d{1,17})?([eE][+-]?\\d\\d?)?$`);
  // Beside an exclusive bound, more digits could round to the bound itself.
  const fractionDigits = Math.max(
    Math.min(
      EXACT_DIGITS,
      ...bounds.map(({ whole, isExclusive }) => (isExclusive ? EXACT_DIGITS - whole.length : Infinity)),
    ),
    ...bounds.map(({ fraction }) => fraction.length),
    1,
  );
  const written = matching(`^-?${WHOLE}${isInteger ? "" : `(\\.\\d{1,${fractionDigits}})?`}$`);
  return intersection(written, complement(matching("^-[0.]*$")), ...bounds.map(within));
}

/** The numbers on one side of a bound are those beyond it as seen from zero, or all the others. */
function within({ side, isExclusive, sign, whole, fraction }: Bound): DFA {
  const isBeyond = sign === 0 ? isExclusive : sign === side;
  const isNegative = (isBeyond ? side : -side) < 0;
  const equal = fraction === "" ? `${whole}(\\.0+)?` : `${whole}\\.${fraction}0*`;
  const sizes = isBeyond === isExclusive ? larger(whole, fraction) : [...larger(whole, fraction), equal];
  const beyond = matching(`^${isNegative ? "-" : ""}(${sizes.join("|")})$`);
  return isBeyond ? beyond : complement(beyond);
}

/** Patterns for the unsigned numbers above one: by having more digits, or at the first digit that differs. */
function larger(whole: string, fraction: string): string[] {
  const higherAt = (digits: string, rest: (place: number) => string) =>
    [...digits].flatMap((digit, place) =>
      digit === "9" ? [] : `${digits.slice(0, place)}[${Number(digit) + 1}-9]${rest(place)}`,
    );
  return [
    `[1-9]\\d{${whole.length},}(\\.\\d+)?`,
    ...higherAt(whole, (place) => `\\d{${whole.length - place - 1}}(\\.\\d+)?`),
    ...higherAt(fraction, () => "\\d*").map((digits) => `${whole}\\.${digits}`),
    `${whole}\\.${fraction}0*[1-9]\\d*`,
  ];
}
