// What reporters have said about the host itself.
import type { NodeSettings } from "../node";
import type { Listener, Owner } from "../pod/holder";
import type { PortIndex } from "../ports/port-index";
import type { HostFacts } from "./schema";

export type Host = readonly (HostFacts & { reporter: string })[];

/** Below the serials of pods and of reservations. */
const FIRST_LISTENER_SERIAL = -10_000;

/** Each socket once, however many reporters or processes have it. */
export function listenersOf(host: Host): Listener[] {
  const all = host.flatMap(({ listeners = [] }) => listeners);
  return [...new Map(all.map((each) => [JSON.stringify(each.socket), each])).values()];
}

export function fileListeners(
  held: PortIndex<Owner>,
  host: Host,
  how: "with" | "without",
): PortIndex<Owner> {
  return listenersOf(host).reduce(
    (index, listener, position) =>
      index[how](FIRST_LISTENER_SERIAL - position, [listener.socket], listener),
    held,
  );
}

/** What the Node states wins: an operator may hold some of the machine back. */
export function withReported(written: NodeSettings, host: Host): NodeSettings {
  const { cluster } = host.find((each) => each.cluster) ?? {};
  const stated = cluster
    ? {
        ...written,
        pools: { ...cluster.pools, ...written.pools },
        reservations: [...(written.reservations ?? []), ...(cluster.reservations ?? [])],
      }
    : written;
  const reported = host.flatMap(({ allocatable }) => (allocatable ? [allocatable] : []));
  const address =
    stated.address ?? host.findLast((each) => each.address)?.address ?? cluster?.address;
  const fed = host.find(({ feeds }) => feeds)?.feeds;
  const told = address === stated.address && !fed ? stated : { ...stated, address, fed };
  if (reported.length === 0) return told;
  return { ...told, allocatable: Object.assign({}, ...reported, stated.allocatable) };
}
