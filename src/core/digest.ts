import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";

const encoder = new TextEncoder();

/** 128 bits of SHA-256: stands in for a text that is too large to keep in memory. */
export function digest(text: string): string {
  return bytesToHex(sha256(encoder.encode(text)).subarray(0, 16));
}
