// The parts that the kubelet's rules are made of.

import { type JsonObject, objectAt, objectsIn } from "../../core/json";
import { dnsLabel, isLabel, portNumber } from "../fields";
import { portName } from "../kubernetes/pod-schema";

export type Fault = [field: string, why: string] | undefined;
export type Rule = (value: JsonObject) => Fault;

export const isSet = (value: unknown): boolean =>
  value != null && value !== "" && !(Array.isArray(value) && value.length === 0);

export const isKey = (key: unknown): boolean => isLabel(key, "");

export const isLabelSet = (labels: unknown): boolean =>
  Object.entries(objectAt(labels)).every(([key, value]) => isLabel(key, value));

export const all =
  (...rules: Rule[]): Rule =>
  (value) =>
    rules.reduce<Fault>((found, rule) => found ?? rule(value), undefined);

/** Of `keys`, those that are set must pass. */
export function must(
  keys: string,
  why: string,
  passes: (field: unknown, whole: JsonObject) => unknown,
): Rule {
  const names = keys.split(" ");
  return (value) => {
    const key = names.find((name) => isSet(value[name]) && !passes(value[name], value));
    return key ? [key, why] : undefined;
  };
}

export const never = (keys: string, why: string): Rule => must(keys, why, () => false);
export const atLeast = (least: number, keys: string): Rule =>
  must(keys, `must be ${least} or more`, (n) => Number(n) >= least);
export const label = (keys: string): Rule =>
  must(keys, "must be a DNS label", (name) => dnsLabel.safeParse(name).success);
export const relative = (keys: string): Rule =>
  must(
    keys,
    "must be a relative path without ..",
    (path) => !/^\/|(^|\/)\.\.(\/|$)/.test(`${path}`),
  );
export const mode = must(
  "mode defaultMode",
  "must be a file mode from 0 to 511",
  (n) => Number(n) >= 0 && Number(n) <= 0o777,
);
export const ids = must(
  "runAsUser runAsGroup fsGroup supplementalGroups",
  "must be from 0 to 2147483647",
  (id) => [id].flat().every((each) => Number(each) >= 0 && Number(each) < 2 ** 31),
);
export const port = must(
  "port",
  "must be a port's number or name",
  (value) => (typeof value === "string" ? portName : portNumber).safeParse(value).success,
);
export const unique = (list: string, key: string): Rule =>
  must(
    list,
    `repeats a ${key}`,
    (items) => new Set(objectsIn(items).map((item) => item[key])).size === objectsIn(items).length,
  );
export const profile: Rule = ({ type, localhostProfile }) =>
  (type === "Localhost") === isSet(localhostProfile)
    ? undefined
    : ["localhostProfile", "goes with the type Localhost"];

export function oneOf(keys: readonly string[], least = 1): Rule {
  return (value) => {
    const set = keys.filter((key) => isSet(value[key]));
    if (set.length > 1) return [set[1] ?? "", `cannot be combined with ${set[0]}`];
    return set.length < least ? ["", `needs one of ${keys.join(", ")}`] : undefined;
  };
}
