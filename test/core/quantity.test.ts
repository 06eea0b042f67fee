import { expect, test } from "vitest";
import { parseMilli } from "../../src/core/quantity";

test.each([
  [".5", 500n],
  ["5.", 5000n],
  ["+1", 1000n],
  [0.25, 250n],
  ["1e3", 1_000_000n],
  ["1E", 10n ** 21n],
  ["1.5Gi", 1536n * 1024n * 1024n * 1000n],
  ["0.1Ki", 102_400n],
  ["100n", 1n],
  ["1001u", 2n],
  ["1e-999999999", 1n],
  ["0e-999999999", 0n],
  ["9Ei", (2n ** 63n - 1n) * 1000n],
  ["9007199254740993", 9_007_199_254_740_993_000n],
  ["m", 0n],
  ["-1", -1000n],
])("%j is %s thousandths", (text, milli) => {
  expect(parseMilli(text)).toBe(milli);
});

test.each(["", "1K", "1ki", "1e", "1e1.5", "1 Gi", "0x10", "1e101", "9".repeat(101)])(
  "%j is no quantity",
  (text) => {
    expect(parseMilli(text)).toBeUndefined();
  },
);
