import * as z from "zod";
import { spend } from "../../core/budget";
import type { Location } from "../../core/location";
import {
  describeClaim,
  describeRange,
  isWildcard,
  LAST_PORT,
  type PortRange,
  parseRange,
  widthOf,
} from "../../core/ports/claim";
import { find, type Interval, type IntervalTree, insert } from "../../core/ports/interval-tree";
import { PortIndex } from "../../core/ports/port-index";
import { quote } from "../../core/text";
import type { Claim, Protocol } from "../../core/values";
import { canonicalAddress, mapping, protocol } from "../fields";

export interface PortMapping {
  protocol: Protocol;
  hostIP: string;
  /** It names no address, and so is published on IPv4 and on IPv6. */
  unaddressed?: boolean;
  /** Absent where the runtime picks any port. Wider than `target`: one port out of this range. */
  published?: PortRange;
  target: PortRange;
  /** In a Swarm: `host`, or else through the routing mesh. */
  mode?: unknown;
  where: Location;
}

const scalar = z.union([z.string(), z.number()], "must be a number or text");

const longSyntax = mapping(
  {
    target: scalar,
    published: scalar.nullish(),
    host_ip: z.string().nullish(),
    protocol: z.string().nullish(),
  },
  ["target", "published", "host_ip", "protocol"],
  {
    hostPort: "in Kubernetes; Compose calls it published",
    publish: "on the command line; here it is published",
  },
);

export function readPort(
  entry: unknown,
  where: Location,
  fill: (text: string, where: Location) => string,
): PortMapping {
  if (typeof entry === "string" || typeof entry === "number") {
    // [[IP:]HOST:]CONTAINER[/PROTOCOL], split from the right since an IPv6 address has colons.
    const [numbers = "", ...protocols] = fill(`${entry}`, where).trim().split("/");
    const parts = numbers.split(":");
    const [target = "", published = ""] = [parts.pop(), parts.pop()];
    return toMapping(
      { target, published, host_ip: parts.join(":"), protocol: protocols.join("/") },
      () => where,
      where,
    );
  }
  const long = where.parse(longSyntax, entry);
  const at = (key: keyof Parts): Location => where.at(key);
  const read = (key: keyof Parts): string => fill(`${long[key] ?? ""}`, at(key));
  const parts = {
    target: read("target"),
    published: read("published"),
    host_ip: read("host_ip"),
    protocol: read("protocol"),
  };
  return { ...toMapping(parts, at, at("published")), mode: long.mode };
}

type Parts = Record<"target" | "published" | "host_ip" | "protocol", string>;

function toMapping(parts: Parts, at: (key: keyof Parts) => Location, where: Location): PortMapping {
  const range = (key: "target" | "published"): PortRange => {
    const parsed = parseRange(parts[key]);
    if (parsed) return parsed;
    const template = parts[key].includes("{{") ? " (an unrendered template?)" : "";
    throw at(key).invalid(
      `${quote(parts[key])} is not a port or a range within 1 to ${LAST_PORT}${template}`,
    );
  };
  const hostIP = canonicalAddress(parts.host_ip);
  if (!hostIP)
    throw at("host_ip").invalid(`${quote(parts.host_ip)} is not an IPv4 or IPv6 address`);
  const target = range("target");
  const published =
    parts.published === "" || parts.published === "0" ? undefined : range("published");
  if (published && widthOf(target) > 1 && widthOf(published) !== widthOf(target)) {
    throw at("published").invalid(
      `maps ${widthOf(published)} host ports to ${widthOf(target)} container ports`,
    );
  }
  return {
    protocol: at("protocol").parse(protocol, parts.protocol || "tcp"),
    hostIP,
    unaddressed: !parts.host_ip,
    published,
    target,
    where,
  };
}

export function toLongSyntax({ protocol, hostIP, published, target }: PortMapping): Parts {
  const numbers = {
    target: describeRange(target),
    published: published ? describeRange(published) : "",
  };
  return { ...numbers, host_ip: hostIP, protocol };
}

export function isPick({ published, target }: PortMapping): boolean {
  return published !== undefined && widthOf(published) > widthOf(target);
}

/** Drops repeated entries, as Compose does, and refuses one host port sent to two places. */
export function withoutRepeats(mappings: readonly PortMapping[]): PortMapping[] {
  const kept: PortMapping[] = [];
  const lanes = new Map<string, IntervalTree<Interval & { other: PortMapping }>>();
  for (const entry of mappings) {
    const { published: ours, target } = entry;
    if (!ours) continue;
    let repeated = false;
    const lane = `${entry.protocol} ${entry.hostIP} ${isPick(entry)}`;
    find(lanes.get(lane), ours.first, ours.last, ({ other, ...theirs }) => {
      spend(4);
      if (theirs.first - other.target.first === ours.first - target.first) {
        const same = theirs.first === ours.first && theirs.last === ours.last;
        if (same) other.unaddressed = entry.unaddressed;
        repeated ||= same;
      } else if (!isPick(entry)) {
        const port = `${Math.max(ours.first, theirs.first)}/${entry.protocol}`;
        const { file } = other.where.document;
        const elsewhere = file === entry.where.document.file ? "" : ` in ${other.where.describe()}`;
        throw entry.where.repeats(`host port ${port} of ${other.where.field}${elsewhere}`);
      }
      return false;
    });
    if (repeated) continue;
    lanes.set(lane, insert(lanes.get(lane), { ...ours, id: kept.push(entry), other: entry }));
  }
  return kept;
}

/** Docker cannot bind a port on all addresses of a family, and then on one of them. */
export function requireApart(mappings: readonly PortMapping[]): void {
  const fixed = mappings.filter((each) => !isPick(each));
  const covers = (wide: PortMapping, { hostIP }: PortMapping): boolean =>
    hostIP !== wide.hostIP &&
    (wide.unaddressed === true || wide.hostIP.includes(":") === hostIP.includes(":"));
  if (new Set(fixed.map(({ hostIP }) => hostIP)).size < 2) return;
  const claimOf = ({
    protocol,
    hostIP,
    published = { first: 0, last: 0 },
  }: PortMapping): Claim => ({
    protocol,
    hostIP,
    hostPort: published.first,
    count: widthOf(published),
  });
  const wide = fixed.reduce(
    (index, each, serial) =>
      isWildcard(each.hostIP) ? index.with(serial, [claimOf(each)], each) : index,
    new PortIndex<PortMapping>(),
  );
  for (const entry of fixed) {
    const [other] = wide.conflicting(claimOf(entry), 1, (each) => covers(each, entry));
    if (other)
      throw entry.where.invalid(
        `overlaps host port ${describeClaim(other.claim)} of the same service, at ${other.owner.where.describe()}, so Docker refuses to start it`,
        "FieldValueDuplicate",
      );
  }
}
