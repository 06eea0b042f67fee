import { type ConfigRecord, sizeOfValue, textOfValue } from "../core/config/schema";
import { timestamp } from "../core/text";
import type { StoredConfig } from "./schemas";

/** A Secret has only the sizes of its values, and so has a ConfigMap unless it is `whole`. */
export function renderConfig(config: ConfigRecord, whole: boolean): StoredConfig {
  const { kind, name, namespace, uid, labels, annotations, type, immutable, entries } = config;
  const part = (binary: true | undefined): Record<string, string> | undefined => {
    const own = entries.filter((each) => each.binary === binary);
    const pairs = own.map(({ key, value }) => [key, binary ? value : textOfValue(value)]);
    return own.length > 0 ? Object.fromEntries(pairs) : undefined;
  };
  const values =
    whole && kind === "ConfigMap"
      ? { data: part(undefined), binaryData: part(true) }
      : { sizes: Object.fromEntries(entries.map(({ key, value }) => [key, sizeOfValue(value)])) };
  return {
    apiVersion: "v1",
    kind,
    metadata: {
      ...{ name, namespace, uid, labels, annotations: whole ? annotations : undefined },
      resourceVersion: `${config.revision}`,
      creationTimestamp: timestamp(config.createdAt),
    },
    type,
    immutable,
    ...values,
  };
}
