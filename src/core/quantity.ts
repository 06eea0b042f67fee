const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const DECIMAL_SUFFIXES = "num kMGTPE";
const BINARY_SUFFIXES = " KMGTPE";
const LARGEST_BINARY_MILLI = (2n ** 63n - 1n) * 1000n;
const MOST_DIGITS = 100;

/**
 * A Kubernetes quantity in thousandths, rounded away from zero as the API server stores it:
 * `1.5Gi`, `250m`, `1e3`. Undefined if it is none, or too large to mean anything.
 */
export function parseMilli(quantity: string | number): bigint | undefined {
  const text = String(quantity).trim();
  const match = text.length <= MOST_DIGITS ? QUANTITY.exec(text) : null;
  if (!match || text === "") return undefined;
  const [, sign, whole, fraction = "", binary, decimal, exponent] = match;
  const power = decimal ? (DECIMAL_SUFFIXES.indexOf(decimal) - 3) * 3 : Number(exponent ?? 0);
  if (power > MOST_DIGITS) return undefined;

  let digits = BigInt(`0${whole}${fraction}`);
  if (binary) digits <<= BigInt(10 * BINARY_SUFFIXES.indexOf(binary.charAt(0)));
  // Anything smaller rounds up to one thousandth just the same.
  const shift = Math.max(power + 3 - fraction.length, -2 * MOST_DIGITS);
  let milli = shift >= 0 ? digits * 10n ** BigInt(shift) : divideUp(digits, 10n ** BigInt(-shift));
  if (binary && milli > LARGEST_BINARY_MILLI) milli = LARGEST_BINARY_MILLI;
  return sign === "-" ? -milli : milli;
}

/** Amounts by resource, as the scheduler counts: millicores, else whole units. Text, for JSON. */
export type Amounts = Record<string, string>;

export function toAmounts(milli: Iterable<[string, bigint]>): Amounts {
  return Object.fromEntries(
    Array.from(milli, ([name, amount]) => [
      name,
      `${name === "cpu" ? amount : divideUp(amount, 1000n)}`,
    ]),
  );
}

/** The shortest exact spelling of an amount. */
export function toQuantity(resource: string, amount: string): string {
  let value = BigInt(amount);
  if (resource === "cpu") return value % 1000n === 0n ? `${value / 1000n}` : `${value}m`;
  let power = 0;
  const inBytes = resource === "memory" || resource === "ephemeral-storage";
  for (; inBytes && value > 0n && value % 1024n === 0n && power < 6; power++) value /= 1024n;
  return `${value}${power > 0 ? `${BINARY_SUFFIXES[power]}i` : ""}`;
}

function divideUp(dividend: bigint, divisor: bigint): bigint {
  return (dividend + divisor - 1n) / divisor;
}
