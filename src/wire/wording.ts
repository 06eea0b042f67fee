// How the CLI and the dashboard word a node's and a holder's state.

import type { JsonObject } from "../core/json";
import { originOf } from "../core/pod/origin";
import type { Holder } from "../core/values";
import type { StoredNode } from "./schemas";

export function conditionsOf({ spec, status }: StoredNode): string[] {
  const conditions = [
    spec.unschedulable && "Cordoned",
    status.quarantinedUntil && "Quarantined",
    status.silent && "Silent",
    // Of a silent host, that is said already.
    ...(status.reporters ?? []).map(
      ({ name, stale }) =>
        stale && !(status.silent && originOf(name).speaksForHost) && `Stale(${name})`,
    ),
  ];
  return conditions.filter((each) => typeof each === "string");
}

export function labelsOf({ metadata }: { metadata: JsonObject }): Record<string, string> {
  return Object(metadata.labels);
}

export function holderName({ kind, namespace, name }: Holder): string {
  return kind === "Pod" ? `${namespace}/${name}` : name;
}

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

export function age(time: string | undefined, now: number): string {
  if (!time) return "";
  const seconds = Math.max(0, Math.floor((now - Date.parse(time)) / 1000));
  const [unit, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}
