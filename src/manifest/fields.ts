// Schemas for the values that every format has.

import ipaddr from "ipaddr.js";
import * as z from "zod";
import { spend } from "../core/budget";
import { isObject } from "../core/json";
import { ANY_ADDRESS, LAST_PORT, parseRange } from "../core/ports/claim";
import { protocolSchema } from "../core/values";

const LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";

export const dnsLabel = z
  .string()
  .max(63, { error: "must be at most 63 characters", abort: true })
  .regex(new RegExp(`^${LABEL}$`), "must be lower-case letters, digits and inner hyphens");

export const dnsSubdomain = z
  .string()
  .max(253, { error: "must be at most 253 characters", abort: true })
  .regex(
    new RegExp(`^${LABEL}(?:\\.${LABEL})*$`),
    "must be lower-case letters, digits, and inner hyphens or dots",
  );

/** Kubernetes takes the empty string for an absent field. */
export function unsetOr(schema: z.ZodType<string>): z.ZodOptional<z.ZodNullable<z.ZodString>> {
  return z
    .string()
    .superRefine((value, context) => {
      const [issue] = value === "" ? [] : (schema.safeParse(value).error?.issues ?? []);
      if (issue) context.addIssue({ code: "custom", message: issue.message, input: value });
    })
    .nullish();
}

/** A whole number, which may have been quoted. */
export function wholeNumber(least: number, most: number): z.ZodType<number> {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.preprocess(
    (value) =>
      typeof value === "string" && /^\d{1,15}$/.test(value.trim()) ? Number(value) : value,
    z.int({ error, abort: true }).min(least, error).max(most, error),
  );
}

export const portNumber = wholeNumber(1, LAST_PORT);

export function upperCase(value: unknown): unknown {
  return typeof value === "string" ? value.toUpperCase() : value;
}

export const protocol = z.preprocess(upperCase, protocolSchema);

/** Kubernetes reads YAML 1.1, in which `yes` and `on` are true. */
export const flag = z.preprocess((value) => {
  if (typeof value !== "string") return value;
  if (/^(true|yes|y|on)$/i.test(value)) return true;
  return /^(false|no|n|off)$/i.test(value) ? false : value;
}, z.boolean("must be true or false"));

/** Text, which may have gone unquoted. A fraction is refused: `1.10` has lost its zero. */
export const text = z.preprocess(
  (value) => (typeof value === "boolean" || Number.isSafeInteger(value) ? String(value) : value),
  z.string("must be text, in quotes"),
);

export const labels = z.record(z.string(), text);

export const portRange = z.preprocess(
  (value) => (typeof value === "number" ? String(value) : value),
  z
    .string()
    .refine(parseRange, `must be a port or a range such as 7000-7999, within 1 to ${LAST_PORT}`),
);

const [ipv4, ipv6] = [z.ipv4(), z.ipv6()];

/** One spelling for each address; undefined if it is none. */
export function canonicalAddress(written: string | null | undefined): string | undefined {
  if (!written) return ANY_ADDRESS;
  // Validated first, since ipaddr.js would take `010.0.0.1` as octal.
  if (ipv4.safeParse(written).success) return written;
  const bare = written.replace(/^\[(.*)\]$/, "$1");
  if (!/^[\da-fA-F:.]+$/.test(bare) || !ipv6.safeParse(bare).success) return undefined;
  // The URL parser turns a dotted tail into hex, which ipaddr.js would misread after a bare `::`.
  const address = ipaddr.IPv6.parse(new URL(`http://[${bare}]`).hostname.slice(1, -1));
  return address.isIPv4MappedAddress()
    ? address.toIPv4Address().toString()
    : address.toRFC5952String();
}

export const hostIP = z.string().refine(canonicalAddress, "must be an IPv4 or IPv6 address");

/**
 * A mapping that keeps unknown keys, unless they would hide something from the rules: a near miss
 * of one of `watched`, or a key of `misplaced`, whose values say where it belongs.
 */
export function mapping<Shape extends z.ZodRawShape>(
  shape: Shape,
  watched: readonly string[] = [],
  misplaced: Readonly<Record<string, string>> = {},
): z.ZodType<z.output<z.ZodObject<Shape, z.core.$loose>>> {
  return z.preprocess((value, context) => {
    for (const key of isObject(value) ? Object.keys(value) : []) {
      if (Object.hasOwn(shape, key) || watched.includes(key) || key.startsWith("x-")) continue;
      spend(20);
      const meant = watched.find((known) => isNearMiss(key, known));
      const belongs = Object.entries(misplaced).find(
        ([known]) => known.toLowerCase() === key.toLowerCase(),
      )?.[1];
      if (!meant && !belongs) continue;
      const message = meant
        ? `is not a known key; did you mean ${meant}?`
        : `has no effect here; it belongs ${belongs}`;
      context.addIssue({ code: "custom", path: [key], message, input: undefined });
    }
    return value;
  }, z.looseObject(shape));
}

/** Equal but for case, separators, and one letter added, dropped, changed or swapped. */
export function isNearMiss(written: string, known: string): boolean {
  if (Math.abs(written.length - known.length) > 3) return false;
  spend(10);
  const [a = "", b = ""] = [written, known].map((key) => key.toLowerCase().replace(/[-_\s]/g, ""));
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const sameFrom = (i: number, j: number): boolean => a.slice(at + i) === b.slice(at + j);
  const swapped = a[at] === b[at + 1] && a[at + 1] === b[at] && sameFrom(2, 2);
  return sameFrom(1, 1) || sameFrom(1, 0) || sameFrom(0, 1) || swapped;
}

const WORD = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL_KEY = new RegExp(`^(?:([^/]+)/)?${WORD}$`);
const LABEL_VALUE = new RegExp(`^(?:${WORD})?$`);

/** As Kubernetes would have it. */
export function isLabel(key: unknown, value: unknown): boolean {
  const match = LABEL_KEY.exec(`${key}`);
  const prefix = match?.[1];
  return (
    match !== null &&
    (!prefix || dnsSubdomain.safeParse(prefix).success) &&
    LABEL_VALUE.test(`${value}`)
  );
}
