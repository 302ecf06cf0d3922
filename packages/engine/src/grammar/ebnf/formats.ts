const LEAP_YEAR = "(\\d\\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
const MONTH_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
const DATE = `(\\d{4}-${MONTH_DAY}|${LEAP_YEAR}-02-29)`;
const HOUR_MINUTE = "([01]\\d|2[0-3]):[0-5]\\d";
const TIME = `${HOUR_MINUTE}:[0-5]\\d(\\.\\d{1,6})?(Z|[+-]${HOUR_MINUTE})`;
const DURATION_TIME = "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)";
const LABEL = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
const DOMAIN = `${LABEL}(\\.${LABEL})*\\.[a-zA-Z]{2,}`;
const OCTET = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const HEX = "[0-9a-fA-F]";
const GROUP = `${HEX}{1,4}`;
const URI_CHARACTER = `([\\w.~!$&'()*+,;=:@/?-]|%${HEX}{2})`;

/** For each string `format`, a pattern of texts that are valid in it. Rare spellings are left out. */
export const STRING_FORMATS: ReadonlyMap<unknown, string> = new Map([
  ["date", DATE],
  ["time", TIME],
  ["date-time", `${DATE}T${TIME}`],
  ["duration", `P(\\d+W|(\\d+Y(\\d+M(\\d+D)?)?|\\d+M(\\d+D)?|\\d+D)(${DURATION_TIME})?|${DURATION_TIME})`],
  ["email", `[\\w+-]+(\\.[\\w+-]+)*@${DOMAIN}`],
  ["hostname", "[a-z0-9]([a-z0-9-]{0,22}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,22}[a-z0-9])?){0,3}"],
  ["ipv4", `${OCTET}(\\.${OCTET}){3}`],
  ["ipv6", `${GROUP}(:${GROUP}){7}|(${GROUP}(:${GROUP}){0,3})?::(${GROUP}(:${GROUP}){0,2})?`],
  ["uuid", `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`],
  ["uri", `[a-z][a-z0-9]{1,9}://${LABEL}(\\.${LABEL})*(:\\d{1,4})?([/?]${URI_CHARACTER}*)?(#${URI_CHARACTER}*)?`],
]);

/** For each of OpenAPI's number formats, a size that fits it. */
export const NUMBER_FORMATS: ReadonlyMap<unknown, number> = new Map([
  ["int32", 2 ** 31 - 1],
  ["int64", 9.2e18],
  ["float", 3.4e38],
  ["double", Infinity],
]);
