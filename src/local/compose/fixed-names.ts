// Names that a Compose file fixes, and that a second checkout would therefore share or fail on.

import { digest } from "../../core/digest";
import type { Config } from "./config";
import type { Override } from "./override";

interface Fixed {
  kind: "container" | "network" | "volume";
  /** In its section of the file. */
  key: string;
  name: string;
}

export function keyOfFixed({ kind, name }: Fixed): string {
  return `${kind} ${name}`;
}

export function fixedNamesOf({ name: project, services, networks, volumes }: Config): Fixed[] {
  const named = (kind: Fixed["kind"], section: Config["volumes"]): Fixed[] =>
    Object.entries(section).flatMap(([key, { name, external }]) =>
      name && !external && name !== `${project}_${key}` ? { kind, key, name } : [],
    );
  const containers = Object.entries(services).flatMap(([key, { container_name: name }]): Fixed[] =>
    name ? [{ kind: "container", key, name }] : [],
  );
  return [...containers, ...named("network", networks), ...named("volume", volumes)];
}

export function renameFixed(
  override: Override,
  config: Config,
  project: string,
  apart: Record<string, boolean> = {},
): void {
  for (const { kind, key, name } of fixedNamesOf(config).filter(
    (each) => apart[keyOfFixed(each)],
  )) {
    const own = `${name}-${digest(project).slice(0, 6)}`;
    if (kind !== "container") {
      override.set(`${kind}s`, key, "name", own);
      continue;
    }
    override.set("services", key, "container_name", own);
    // Its neighbours may call it by the name in the file. On a shared network that name is the other checkout's.
    const networks = Object.keys(config.services[key]?.networks ?? {}).map((network) => [
      network,
      config.networks[network]?.external ? {} : { aliases: [name] },
    ]);
    if (networks.length > 0)
      override.set("services", key, "networks", Object.fromEntries(networks));
    for (const [other, { network_mode }] of Object.entries(config.services))
      if (network_mode === `container:${name}`)
        override.set("services", other, "network_mode", `container:${own}`);
  }
}
