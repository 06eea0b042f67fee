// What a check says of the services that a profile keeps off.

import { isObject } from "../../core/json";
import type { Location } from "../../core/location";
import { abridge, quote } from "../../core/text";
import type { ReadContext } from "../context";
import { descend, type Layer } from "./layers";

export interface ProfiledService {
  name: string;
  layers: readonly Layer[];
  where: Location;
  profiles: readonly string[];
  active: boolean;
}

export function tellOfProfiles(services: readonly ProfiledService[], context: ReadContext): void {
  const off = new Map(services.flatMap((each) => (each.active ? [] : [[each.name, each]])));
  const flagFor = ({ profiles }: ProfiledService): string => `--profile ${abridge(profiles, 1)}`;
  for (const service of off.values())
    context.warn(service.where, `its profile is off; ${flagFor(service)} turns it on`, {
      unread: "service under a profile that is off",
      label: service.name,
      isNote: off.size < services.length || !context.facts,
    });
  if (!context.facts) return;
  for (const { layers } of services.filter(({ active }) => active))
    for (const { value, where } of descend(layers, "depends_on"))
      for (const name of requiredIn(value)) {
        const needed = off.get(name);
        if (!needed) continue;
        const message = `needs ${quote(name)}, whose profile is off, so Compose refuses the project without ${flagFor(needed)}`;
        context.warn(where, where.remark(message), { topic: "dependency that is off" });
      }
}

function requiredIn(dependencies: unknown): string[] {
  if (Array.isArray(dependencies)) return dependencies.map(String);
  return Object.entries(isObject(dependencies) ? dependencies : {}).flatMap(([name, terms]) =>
    isObject(terms) && `${terms.required}` === "false" ? [] : name,
  );
}
