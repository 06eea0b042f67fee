// Where a pod's spec refers to ConfigMaps and Secrets.

import { at, isObject, type JsonObject, objectsIn } from "../json";
import type { ConfigKind } from "./schema";

/** To one config of the pod's own namespace. */
export interface Reference {
  kind: ConfigKind;
  name: string;
  /** All of them, if absent. */
  key?: string;
  optional: boolean;
  as: "variable" | "file" | "login";
  /** The variable's name, or the file's path. Without a key, what goes before each key. */
  target: string;
  mode?: number;
}

/** The keys in which a Secret has logins to registries. */
const LOGIN_KEYS = [".dockerconfigjson", ".dockercfg"];

const DEFAULT_MODE = 0o644;

/** `holder` has the reference under `configMap` or `secret`, and then `suffix`. */
function referenceIn(
  holder: unknown,
  suffix: string,
): (Pick<Reference, "kind" | "name" | "optional"> & { written: JsonObject }) | undefined {
  const [secret, configMap] = ["secret", "configMap"].map((key) => at(holder, key + suffix));
  const written = secret ?? configMap;
  if (!isObject(written)) return undefined;
  const name = `${written.secretName ?? written.name}`;
  return {
    kind: secret ? "Secret" : "ConfigMap",
    name,
    optional: written.optional === true,
    written,
  };
}

/** Of an item of `env` or of `envFrom`. */
export function referenceOfVariable(item: JsonObject): Reference | undefined {
  const found = referenceIn(item.valueFrom, "KeyRef") ?? referenceIn(item, "Ref");
  if (!found) return undefined;
  const { written, ...config } = found;
  return item.valueFrom
    ? { ...config, as: "variable", key: `${written.key}`, target: `${item.name}` }
    : { ...config, as: "variable", target: `${item.prefix ?? ""}` };
}

export function referencesOfVolume(volume: JsonObject): Reference[] {
  const { projected } = volume;
  return (projected ? objectsIn(at(projected, "sources")) : [volume]).flatMap((source) => {
    const found = referenceIn(source, "");
    if (!found) return [];
    const { written, ...config } = found;
    const usual = at(projected ?? written, "defaultMode") ?? DEFAULT_MODE;
    const items = objectsIn(written.items);
    return (items.length > 0 ? items : [{}]).map(
      ({ key, path, mode }): Reference => ({
        ...config,
        as: "file",
        key: key === undefined ? undefined : `${key}`,
        target: `${path ?? ""}`,
        mode: Number(mode ?? usual),
      }),
    );
  });
}

/** As in Kubernetes, a pod does not wait for these: its image may need none. */
export function referencesOfLogins(spec: JsonObject): Reference[] {
  return objectsIn(spec.imagePullSecrets)
    .filter(({ name }) => name)
    .flatMap(({ name }) =>
      LOGIN_KEYS.map(
        (key): Reference => ({
          ...{ kind: "Secret", name: `${name}`, key },
          ...{ optional: true, as: "login", target: "" },
        }),
      ),
    );
}

export function containersOf(spec: JsonObject): JsonObject[] {
  return [spec.initContainers, spec.containers].flatMap(objectsIn);
}

export function referencesOf(spec: JsonObject): Reference[] {
  const variables = containersOf(spec).flatMap(({ envFrom, env }) =>
    [envFrom, env].flatMap(objectsIn),
  );
  return [
    ...variables.flatMap((item) => referenceOfVariable(item) ?? []),
    ...objectsIn(spec.volumes).flatMap(referencesOfVolume),
    ...referencesOfLogins(spec),
  ];
}

/** Of a stored manifest. */
export function referencesIn(manifest: string): Reference[] {
  return referencesOf(JSON.parse(manifest).spec);
}
