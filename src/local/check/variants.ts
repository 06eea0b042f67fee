// Loose files meet on one host, but a name may stand in two of them. With the same port, those are
// variants of one thing, such as staging's and production's. Otherwise they are two things.

import { dirname } from "node:path";
import type { Unit } from "../../check/check";
import { groupBy } from "../../core/collections";
import { keyOf } from "../../core/pod/record";
import { type Claimant, type PodTemplate, suffixed } from "../../core/pod/template";
import { meetsAny } from "../../core/ports/claim";
import type { Claim } from "../../core/values";
import { identityOfTemplate, withKindsApart } from "../../manifest/names";
import type { Manifests } from "../../manifest/read";

export interface Part extends Pick<Manifests, "templates" | "services" | "nodes"> {
  file: string;
  /** The command line has it or its folder, so it is applied along with the others there. */
  isApplied?: boolean;
  isProject?: boolean;
}

/** What meets on one host, and the folders or files that are variants of some of it. */
export function sortVariants(parts: readonly Part[]): [together: Part[], apart: Unit[]] {
  const folders = groupBy(
    parts.filter(({ isProject }) => !isProject),
    ({ file }) => dirname(file),
  );
  const apart = new Map<string, Part[]>();
  const seen = new Seen();
  for (const [folder, own] of folders) {
    const here = new Seen();
    const kept = own.filter((part) => {
      if (part.isApplied || here.add([part])) return true;
      return !apart.set(part.file, [part]);
    });
    if (!seen.add(kept)) apart.set(folder, kept);
  }
  const moved = new Set([...apart.values()].flat());
  return [
    parts.filter((part) => !moved.has(part)),
    Array.from(apart, ([name, own]) => ({ name, ...merged(own) })),
  ];
}

/** The later of two workloads with one name keeps it, and its pods get a number. */
export function merged(parts: readonly Part[]): Omit<Part, "file"> {
  const counts = new Map<string | undefined, number>();
  const numbered = parts
    .flatMap((part) => part.templates)
    .map((template) => {
      const identity = identityOfTemplate(template, true);
      const count = (counts.get(identity) ?? 0) + 1;
      counts.set(identity, count);
      return identity && count > 1
        ? { ...template, podName: suffixed(template.podName, `no${count}`) }
        : template;
    });
  const templates = withKindsApart(numbered, true);
  const nodes = new Map(parts.flatMap((part) => part.nodes).map((node) => [node.name, node]));
  return {
    templates,
    nodes: [...nodes.values()],
    services: parts.flatMap((part) => part.services),
  };
}

class Seen {
  private readonly ports = new Map<string, Claim[]>();

  /** False, and nothing is added, if they have a variant of what is here. */
  add(parts: readonly Part[]): boolean {
    const all = parts
      .flatMap(({ templates, services }) => [...templates.filter(isWanted), ...services])
      .map((each: Claimant) => ({
        key: `${each.kind} ${keyOf(each)}`,
        claims: each.claimLocations.map(({ claim }) => claim),
      }))
      .filter(({ claims }) => claims.length > 0);
    if (all.some(({ key, claims }) => meetsAny(this.ports.get(key) ?? [], claims))) return false;
    for (const { key, claims } of all)
      this.ports.set(key, [...(this.ports.get(key) ?? []), ...claims]);
    return true;
  }
}

function isWanted({ phase, generateName }: PodTemplate): boolean {
  return !phase && !generateName;
}
