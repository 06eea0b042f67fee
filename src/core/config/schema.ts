// A ConfigMap or a Secret as it is stored. Both are "a config" here.

import * as z from "zod";
import { keyOf, type PodName } from "../pod/record";
import { name, time, uid } from "../scalars";

export const CONFIG_KINDS = ["ConfigMap", "Secret"] as const;
export type ConfigKind = (typeof CONFIG_KINDS)[number];

export function isConfigKind(kind: string): kind is ConfigKind {
  return CONFIG_KINDS.some((each) => each === kind);
}

export interface ConfigName extends PodName {
  kind: ConfigKind;
}

/** A key is a file's name on a host. */
export const CONFIG_KEY = /^(?!\.$|\.\.)[\w.-]{1,253}$/;

const entrySchema = z.object({
  key: z.string().regex(CONFIG_KEY),
  /** In base64, whatever it was written in. */
  value: z.base64(),
  /** From a ConfigMap's `binaryData`, which no variable gets. */
  binary: z.literal(true).optional(),
});
export type ConfigEntry = z.output<typeof entrySchema>;

export const configRecordSchema = z.object({
  kind: z.enum(CONFIG_KINDS),
  namespace: name,
  name,
  uid,
  createdAt: time,
  revision: time,
  labels: z.record(z.string(), z.string()).optional(),
  annotations: z.record(z.string(), z.string()).optional(),
  type: z.string().optional(),
  immutable: z.literal(true).optional(),
  /** Sorted by key. */
  entries: z.array(entrySchema),
});
export type ConfigRecord = z.output<typeof configRecordSchema>;

/** A config as it is written. */
export type ConfigSpec = Omit<ConfigRecord, "uid" | "createdAt" | "revision">;

export function describeConfig(config: ConfigName): string {
  return `${config.kind} ${keyOf(config)}`;
}

export function encodeValue(text: string): string {
  return z.util.uint8ArrayToBase64(new TextEncoder().encode(text));
}

export function bytesOfValue(value: string): Uint8Array {
  return z.util.base64ToUint8Array(value);
}

/** Undefined unless it is UTF-8. */
export function textOfValue(value: string): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytesOfValue(value));
  } catch {
    return undefined;
  }
}

export function sizeOfValue(value: string): number {
  return Math.floor((value.replace(/==?$/, "").length * 3) / 4);
}
