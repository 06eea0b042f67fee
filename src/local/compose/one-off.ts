// The ports of `compose run --publish`, as a service of their own.

import { Location } from "../../core/location";
import { describeRange, widthOf } from "../../core/ports/claim";
import { toLabel } from "../../manifest/compose/names";
import { isPick, readPort } from "../../manifest/compose/ports";
import type { CommandLine } from "./command-line";
import type { ConfigPort } from "./config";
import { type Service, type Slot, toService } from "./plan";

export type OneOff = Service & { ports: ConfigPort[] };

export function oneOffService({
  publishes,
  services: [service = ""],
}: CommandLine): OneOff | undefined {
  if (publishes.length === 0) return undefined;
  const ports = publishes.flatMap((text) => {
    const mapping = readPort(text, Location.of(text, "--publish"), (each) => each);
    const { published, target, hostIP, unaddressed } = mapping;
    // Port by port, as Compose lists those of a file.
    return Array.from({ length: widthOf(target) }, (_, at) => ({
      target: target.first + at,
      published:
        published && (isPick(mapping) ? describeRange(published) : `${published.first + at}`),
      host_ip: unaddressed ? undefined : hostIP,
      protocol: mapping.protocol.toLowerCase(),
    }));
  });
  const name = `${toLabel(service).slice(0, 40)}-run-p${process.pid}`;
  return { ...toService(name, name, { ports }, 1), ports };
}

export function publishFlags(
  { ports, slots }: OneOff,
  picked: ReadonlyMap<Slot, number>,
): string[] {
  return ports.map((entry) => {
    const slot = slots.find(({ entries }) => entries.includes(entry));
    const first = slot && picked.get(slot);
    const published = slot && first ? first + entry.target - slot.target : (entry.published ?? "");
    const address = entry.host_ip?.replace(/^.*:.*$/, "[$&]");
    const host = address ? `${address}:${published}:` : published && `${published}:`;
    return `--publish=${host}${entry.target}/${entry.protocol}`;
  });
}
