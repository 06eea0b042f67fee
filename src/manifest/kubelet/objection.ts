// Would a kubelet refuse this pod? One that it refuses voids its whole list.

import { isObject, type JsonObject, own } from "../../core/json";
import { parseMilli } from "../../core/quantity";
import { flag } from "../fields";
import POD_TYPES from "./pod-types.json";
import type { Fault } from "./rule-parts";
import { appArmorFault, metadataFault, RULES } from "./rules";

/** `[]T` is a list, `{}T` a map, `=A|B` one of some words, and a leading `!` means required. */
const TYPES: Record<string, Record<string, string>> = POD_TYPES;

const SCALARS: Record<string, [what: string, accepts: (value: unknown) => boolean]> = {
  string: ["text, in quotes", (value) => typeof value === "string"],
  boolean: ["true or false", (value) => typeof value === "boolean"],
  int32: ["a whole number", isInt32],
  int64: ["a whole number", Number.isSafeInteger],
  "int-or-string": ["a number or a name", (value) => typeof value === "string" || isInt32(value)],
  quantity: [
    "a quantity",
    (value) => (parseMilli(`${value}`) ?? -1n) >= 0n && !Array.isArray(value),
  ],
};

/** The first fault, as `field: why`. It never quotes a value, which may be a secret. */
export function kubeletObjection(pod: {
  metadata: JsonObject;
  spec: JsonObject;
}): string | undefined {
  const fault =
    within("metadata", metadataFault(pod.metadata)) ??
    within("spec", faultOf(pod.spec, "PodSpec")) ??
    within("metadata", appArmorFault(pod));
  return fault && `${fault[0].slice(0, 200)}: ${fault[1]}`;
}

/**
 * Respells what an API server would take from a file, and a kubelet refuses in its list: the flags
 * of YAML 1.1, and the search domain `.`, which adds nothing to a name.
 */
export function respelled(value: unknown, type = "PodSpec"): unknown {
  if (type === "boolean") return flag.safeParse(value).data ?? value;
  if (Array.isArray(value))
    return type.startsWith("[]") ? value.map((item) => respelled(item, type.slice(2))) : value;
  const fields = own(TYPES, type);
  if (!fields || !isObject(value)) return value;
  const entries = Object.entries(value).map(([key, child]) =>
    type === "PodDNSConfig" && key === "searches" && Array.isArray(child)
      ? [key, child.filter((name) => name !== ".")]
      : [key, respelled(child, own(fields, key)?.replace("!", "") ?? "")],
  );
  return Object.fromEntries(entries);
}

function faultOf(value: unknown, type: string): Fault {
  if (type.startsWith("[]")) {
    if (!Array.isArray(value)) return ["", "must be a list"];
    return first(value.entries(), (index, item) =>
      within(`[${index}]`, faultOf(item, type.slice(2))),
    );
  }
  if (type.startsWith("=")) {
    const words = type.slice(1).split("|");
    const known = value === "" || words.some((word) => word === value);
    return known ? undefined : ["", `must be one of ${words.filter(Boolean).join(", ")}`];
  }
  const scalar = own(SCALARS, type);
  if (scalar) return scalar[1](value) ? undefined : ["", `must be ${scalar[0]}`];
  if (!isObject(value)) return ["", "must be a mapping"];
  const fields = own(TYPES, type) ?? {};
  const typeAt = (key: string): string | undefined =>
    type.startsWith("{}") ? type.slice(2) : own(fields, key)?.replace("!", "");
  // A kubelet ignores the fields that it does not know.
  const mistyped = first(Object.entries(value), (key, child) => {
    const inner = typeAt(key);
    return inner && child != null ? within(key, faultOf(child, inner)) : undefined;
  });
  if (mistyped) return mistyped;
  const missing = REQUIRED.get(type)?.find((key) => value[key] == null || value[key] === "");
  return missing ? [missing, "is required"] : own(RULES, type)?.(value);
}

/** The description marks some fields as required that the ledger fills in or validation lets go. */
const OPTIONAL = [
  "ContainerPort.containerPort",
  "HTTPHeader.value",
  "Sysctl.value",
  "GRPCAction.service",
];

const REQUIRED = new Map(
  Object.entries(TYPES).map(([type, fields]) => [
    type,
    Object.keys(fields).filter(
      (key) => fields[key]?.startsWith("!") && !OPTIONAL.includes(`${type}.${key}`),
    ),
  ]),
);

function first<Key>(
  entries: Iterable<[Key, unknown]>,
  check: (key: Key, value: unknown) => Fault,
): Fault {
  for (const [key, value] of entries) {
    const fault = check(key, value);
    if (fault) return fault;
  }
  return undefined;
}

function within(step: string, fault: Fault): Fault {
  return fault && [`${step}${/^(\[|$)/.test(fault[0]) ? "" : "."}${fault[0]}`, fault[1]];
}

function isInt32(value: unknown): boolean {
  return typeof value === "number" && (value | 0) === value;
}
