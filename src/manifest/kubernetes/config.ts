// ConfigMaps and Secrets. No message quotes a value, nor a key that may be a mistyped one.

import * as z from "zod";
import {
  CONFIG_KEY,
  type ConfigEntry,
  type ConfigKind,
  type ConfigSpec,
  encodeValue,
  sizeOfValue,
  textOfValue,
} from "../../core/config/schema";
import { StatusError } from "../../core/errors";
import { isObject, type JsonObject, jsonOrNothing } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { byteLength, compareText } from "../../core/text";
import { dnsLabel, dnsSubdomain, flag, labels, mapping, unsetOr } from "../fields";

/** In the order in which they count: `stringData` overrides `data`. */
const PARTS: Record<ConfigKind, Record<string, "text" | "base64">> = {
  ConfigMap: { data: "text", binaryData: "base64" },
  Secret: { data: "base64", stringData: "text" },
};

function schemaOf(kind: ConfigKind, misplaced: Record<string, string>) {
  const metadata = z.looseObject({
    name: dnsSubdomain,
    namespace: unsetOr(dnsLabel),
    labels: labels.nullish(),
    annotations: labels.nullish(),
  });
  const shape = { metadata, type: z.string().max(253).nullish(), immutable: flag.nullish() };
  return mapping(shape, Object.keys(PARTS[kind]), misplaced);
}

export const CONFIG_SCHEMAS = {
  ConfigMap: schemaOf("ConfigMap", { stringData: "in a Secret; a ConfigMap has data" }),
  Secret: schemaOf("Secret", { binaryData: "in a ConfigMap; a Secret has data" }),
};

const LOGIN_TYPES = new Map([
  ["kubernetes.io/dockerconfigjson", ".dockerconfigjson"],
  ["kubernetes.io/dockercfg", ".dockercfg"],
]);

export function readConfig(
  kind: ConfigKind,
  value: JsonObject,
  where: Location,
  namespace: string,
): ConfigSpec {
  const { metadata, type, immutable } = where.parse(CONFIG_SCHEMAS[kind], value);
  const isSecret = kind === "Secret";
  if (value.sops) throw where.at("sops").invalid("it is encrypted; pipe it through sops -d");
  if (value.sizes)
    throw where.at("sizes").invalid("it was printed without its values; apply its own file");
  const entries = readEntries(kind, value, where);
  const bytes = entries.reduce((sum, each) => sum + sizeOfValue(each.value), 0);
  where.requireWithin(`bytes of values in one ${kind}`, bytes, LIMITS.configBytes);
  const key = isSecret && LOGIN_TYPES.get(`${type}`);
  if (key && !isJson(entries.find((each) => each.key === key)))
    throw where.at("type").invalid(`needs the key ${key}, with JSON in it`);
  const config: ConfigSpec = {
    kind,
    namespace: metadata.namespace || namespace,
    name: metadata.name,
    labels: metadata.labels ?? undefined,
    // kubectl and others keep a copy of the whole object in one.
    annotations: isSecret ? undefined : (metadata.annotations ?? undefined),
    type: isSecret ? type || "Opaque" : undefined,
    immutable: immutable || undefined,
    entries,
  };
  where.requireWithin(
    `bytes in one ${kind}, with its values in base64`,
    byteLength(JSON.stringify(config)),
    LIMITS.rowBytes,
  );
  return config;
}

function readEntries(kind: ConfigKind, value: JsonObject, where: Location): ConfigEntry[] {
  const entries = new Map<string, ConfigEntry>();
  for (const [part, encoding] of Object.entries(PARTS[kind])) {
    const written = value[part] ?? {};
    if (!isObject(written)) throw where.at(part).invalid("must be a mapping");
    for (const [key, given] of Object.entries(written)) {
      const at = where.at(part, key);
      if (!CONFIG_KEY.test(key)) throw badKey(at, part);
      if (at.document.lostWord?.(at.path))
        throw at.invalid("a value that starts with !, & or # needs quotes");
      const text = given ?? "";
      // Unquoted, `0644` and `1.10` have lost a digit by now.
      if (typeof text !== "string") throw at.invalid("must be text, in quotes");
      const encoded = encoding === "text" ? encodeValue(text) : text.replace(/[\r\n]/g, "");
      if (encoded.length % 4 !== 0 || !/^[A-Za-z\d+/]*={0,2}$/.test(encoded))
        throw at.invalid(
          `must be base64; text goes in ${kind === "Secret" ? "stringData" : "data"}`,
        );
      const binary = part === "binaryData" || undefined;
      if (binary && entries.has(key)) throw at.repeats("a key of data");
      entries.set(key, { key, value: encoded, binary });
    }
  }
  return [...entries.values()].sort((a, b) => compareText(a.key, b.key));
}

function badKey(at: Location, field: string): StatusError {
  const message = "a key must be up to 253 letters, digits, dots, hyphens or underscores";
  const cause = { reason: "FieldValueInvalid", field, message };
  return new StatusError("Invalid", `${at.describe()}: ${field}: ${message}`, [cause], at.fileLine);
}

function isJson(entry: ConfigEntry | undefined): boolean {
  return isObject(jsonOrNothing(textOfValue(entry?.value ?? "") ?? ""));
}
