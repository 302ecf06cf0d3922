import { decodeText } from "@slipstream/protocol";
import { expect, test } from "vitest";
import { parseKeysFile } from "./keys-file.ts";

const [ONE, TWO] = ["secret-0123456789", "c2VjcmV0/secret+0123=="];
const parse = (text) => [...parseKeysFile(decodeText(Buffer.from(text), "keys"), "keys")];

test.each([
  `acme ${ONE}\ncafé ${TWO}\n`,
  `\ufeffacme ${ONE}\r\ncafé ${TWO}`,
  `acme ${ONE}\rcafe\u0301 ${TWO}\r`,
  `# Keys\n\n  acme\t${ONE}  # until June\n\ncafé\u00a0${TWO} \nacme ${ONE}`,
  `acme: ${ONE}\ncafé=${TWO}`,
  `acme,${ONE}\ncafé ; ${TWO}`,
])("%j gives each key its tenant", (text) => {
  expect(parse(text)).toEqual([
    [ONE, "acme"],
    [TWO, "café"],
  ]);
});

test.each([
  ["tenant key", /must come second, with 16/],
  [`${ONE} acme`, /must come second/],
  [ONE, /name and one key/],
  [`acme ${ONE} ${TWO}`, /name and one key/],
  [`acme "${ONE}"`, /only ASCII letters/],
  [`acme ${ONE},${TWO}`, /only ASCII letters/],
  [`{"acme": "${ONE}"}`, /name and one key/],
  [`other ${TWO}`, /another tenant/],
])("%j is refused by its line, and is not quoted", (line, problem) => {
  const attempt = () => parse(`acme ${TWO}\n${line}`);
  expect(attempt).toThrow(problem);
  expect(attempt).toThrow(/^keys, line 2: (?!.*secret)/);
});
