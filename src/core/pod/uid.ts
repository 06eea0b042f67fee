// A report has neither commands nor environments, so it cannot show whether a pod that runs is the
// one that is applied. The uid can: it is a UUID of version 8, which ends in part of the spec digest.

const FINGERPRINTED = /^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/;
const DIGITS = 8;

/** `random` is any UUID. */
export function uidFor(random: string, specDigest: string): string {
  return `${random.slice(0, 14)}8${random.slice(15, -DIGITS)}${specDigest.slice(0, DIGITS)}`;
}

/** Undefined for a uid that does not tell. */
export function hasSpec(uid: string, specDigest: string): boolean | undefined {
  return FINGERPRINTED.test(uid) ? uid.endsWith(specDigest.slice(0, DIGITS)) : undefined;
}
