import { expect, test } from "vitest";
import { byteSize } from "./parsers.ts";

test.each([
  ["2GiB", 2 ** 31],
  ["2Gi", 2 ** 31],
  ["2GB", 2e9],
  ["2g", 2e9],
  [" 1.5 MiB ", 1.5 * 2 ** 20],
  [".5kb", 500],
  ["4096", 4096],
])("the size %j is %d bytes", (text, bytes) => expect(byteSize(text)).toBe(bytes));

test.each(["", "GiB", "-1GiB", "1,5GiB", "1e9", "2iB", "0MB", "50%", "99999999TB"])("%j is no size", (text) =>
  expect(() => byteSize(text)).toThrow("Expected a size"),
);
