// Objects that have a controller in the cluster render and deploy something else.

import { at, isObject, type JsonObject } from "../../core/json";
import type { Location } from "../../core/location";
import { abridge } from "../../core/text";
import type { ReadContext } from "../context";

/** By group and kind. */
const RELEASES = new Map([
  ["helm.toolkit.fluxcd.io HelmRelease", "HelmRelease"],
  ["helm.fluxcd.io HelmRelease", "HelmRelease"],
  ["helm.cattle.io HelmChart", "HelmChart"],
  ["argoproj.io Application", "Argo Application"],
  ["argoproj.io ApplicationSet", "Argo ApplicationSet"],
]);

const PORT_KEY = /(host|node)_?ports?/i;
/** Values may be a block of YAML, or pairs of a name and a value. */
const PORT_IN_TEXT = /(?:host|node)_?port["']?\s*[:=]\s*["']?([1-9]\d{0,4})\b/gi;
const ON_HOST = /hostport|hostnetwork\w*\\?"?: ?\\?"?(true|yes|on)/i;

/** Tells of one, with the ports that its values show. False if it is none. */
export function noteRelease(
  kind: string,
  group: string | undefined,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): boolean {
  const unread = RELEASES.get(`${group} ${kind}`);
  if (!unread) return false;
  const name = `${at(value, "metadata", "name") ?? kind}`.slice(0, 63);
  const ports = abridge([...new Set(portsIn(value.spec, false))], 6);
  const seen = ports
    ? `host or node port ${ports}`
    : ON_HOST.test(JSON.stringify(value)) && "hostPort or hostNetwork";
  context.warn(
    where,
    seen
      ? `is not rendered, and its values have ${seen}; check its pods with --cluster`
      : "is not rendered; check its pods with --cluster",
    {
      unread,
      topic: seen ? "release on the host" : "release",
      label: ports ? `${name} (${ports})` : name,
    },
  );
  return true;
}

/** `isPort` below a key such as `hostPort`, which charts also use for a mapping of them. */
function portsIn(value: unknown, isPort: boolean): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => portsIn(item, isPort));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, child]) =>
      portsIn(child, isPort || PORT_KEY.test(key === "value" ? `${value.name}` : key)),
    );
  if (isPort && /^[1-9]\d{0,4}$/.test(`${value}`)) return [`${value}`];
  return Array.from(`${value}`.matchAll(PORT_IN_TEXT), ([, port = ""]) => port);
}
