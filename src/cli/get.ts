import { isDeepStrictEqual } from "node:util";
import { type Client, collect, type FleetPort, type StoredNode, type StoredPod } from "../client";
import { sleep } from "../client/time";
import { CONFIG_KINDS } from "../core/config/schema";
import { type PodName, podName } from "../core/pod/record";
import { claimsOfSearch, meetsAny } from "../core/ports/claim";
import { compareText } from "../core/text";
import type { Endpoint } from "../core/values";
import { connect, webSocketClass } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { interruption } from "../host/interruption";
import { print, printTable, tell, toJson } from "../host/terminal";
import {
  AS_MUCH_AS_ANSWERS,
  fromEach,
  matching,
  nodeNames,
  unlessBadNode,
} from "../operations/lookup";
import type { Labelled } from "../protocol/wording";
import {
  CONFIG_COLUMNS,
  type Column,
  ENDPOINT_COLUMNS,
  EVENT_COLUMNS,
  NODE_COLUMNS,
  type NodeEvent,
  POD_COLUMNS,
  PORT_COLUMNS,
  toRows,
  WORKLOAD_COLUMNS,
} from "./columns";

interface GetFlags {
  node?: string;
  selector?: string;
  namespace?: string;
  port?: number;
  watch?: boolean;
  output: string;
}

interface Listing<Item> {
  kind: string;
  columns: Column<Item>[];
  read: () => Promise<Item[]>;
  identify: (item: Item) => string;
  /** Without it, a watch polls. */
  follow?: (signal: AbortSignal) => AsyncIterable<Item[]>;
}

type Namespaced = Labelled & { metadata: { namespace: string; uid: string } };

const POLL_MS = 2_000;

export function get(
  kind: string,
  name: string | undefined,
  given: Omit<GetFlags, "port"> & { port?: string },
): Promise<number> {
  const client = connect();
  const single = name !== undefined;
  if (kind === "endpoint") return show(endpoints(client, name, given), given, false);
  const flags = { ...given, port: given.port === undefined ? undefined : portNumberOf(given.port) };
  const inNamespaces = <Item extends Namespaced>(
    title: string,
    columns: Column<Item>[],
    one: (name: PodName) => Promise<Item>,
    all: () => AsyncIterable<Item>,
  ): Promise<number> => {
    const { node, port, selector, namespace } = flags;
    if (node || port) throw new UsageError(`${kind}s have no --node or --port; pods do`);
    const read = async (): Promise<Item[]> => {
      if (name) return matching([await one(podName(name, namespace ?? "default"))], selector);
      return matching(await collect(all()), selector).filter(
        ({ metadata }) => !namespace || metadata.namespace === namespace,
      );
    };
    const identify = ({ metadata }: Item): string => metadata.uid;
    return show({ kind: title, columns, read, identify }, flags, single);
  };
  if (kind === "workload")
    return inNamespaces(
      "Workload",
      WORKLOAD_COLUMNS,
      (one) => client.getWorkload(one),
      () => client.workloads(AS_MUCH_AS_ANSWERS),
    );
  const configKind = CONFIG_KINDS.find((each) => each.toLowerCase() === kind);
  if (configKind)
    return inNamespaces(
      configKind,
      CONFIG_COLUMNS,
      (one) => client.getConfig({ ...one, kind: configKind }),
      () => client.configs(configKind, AS_MUCH_AS_ANSWERS),
    );
  if (kind === "node") {
    const only = name ?? flags.node;
    const read = async (): Promise<StoredNode[]> =>
      matching(
        only ? [await client.getNode(only)] : await collect(client.nodes(AS_MUCH_AS_ANSWERS)),
        flags.selector,
      );
    if (flags.port)
      throw new UsageError(`to find the nodes that have a port, use portledger who ${flags.port}`);
    const identify = ({ metadata }: StoredNode): string => metadata.name;
    return show({ kind: "Node", columns: NODE_COLUMNS, read, identify }, flags, single);
  }
  if (kind === "pod") {
    const identify = ({ metadata }: StoredPod): string => metadata.uid;
    const read = (): Promise<StoredPod[]> => readPods(client, name, flags);
    return show({ kind: "Pod", columns: POD_COLUMNS, read, identify }, flags, single);
  }
  if (kind === "event") return show(events(client, name, flags), flags, false);
  const only = name === undefined ? {} : parsePort(name);
  const identify = (held: FleetPort): string =>
    JSON.stringify({ ...held, holder: held.holder.uid ?? held.holder.name });
  const read = (): Promise<FleetPort[]> => readPorts(client, { ...flags, ...only });
  return show({ kind: "Port", columns: PORT_COLUMNS, read, identify }, flags, false);
}

function portNumberOf(written: string): number {
  if (/^\d+$/.test(written)) return parsePort(written).port;
  throw new UsageError(
    "--port must be a whole number from 1 to 65535; only endpoints take a port's name",
  );
}

function endpoints(
  client: Client,
  name: string | undefined,
  { node, port, selector, namespace }: Omit<GetFlags, "port"> & { port?: string },
): Listing<Endpoint> {
  if (name)
    throw new UsageError(`choose endpoints by their labels, as in get endpoints -l app=${name}`);
  const read = async (): Promise<Endpoint[]> =>
    (await collect(client.endpoints({ labelSelector: selector, namespace, port }))).filter(
      (each) => !node || each.node === node.toLowerCase(),
    );
  return { kind: "Endpoint", columns: ENDPOINT_COLUMNS, read, identify: ({ uid }) => uid };
}

export function parsePort(written: string): { port: number; protocol?: string } {
  const [, number, protocol] = /^(\d{1,5})(?:\/(tcp|udp|sctp))?$/i.exec(written) ?? [];
  const port = Number(number);
  if (port >= 1 && port <= 65_535) return { port, protocol: protocol?.toUpperCase() };
  throw new UsageError(`${JSON.stringify(written)} is not a port; write it as 8080 or 53/udp`);
}

async function readPods(
  client: Client,
  written: string | undefined,
  flags: GetFlags,
): Promise<StoredPod[]> {
  const { node, port } = flags;
  const { name, namespace } = podName(written ?? "", flags.namespace ?? "");
  // A refused pod may name another node, or none; a table shows where it is listed.
  const isTable = flags.output === "text" || flags.output === "wide";
  const podsOn = async (nodeName: string): Promise<StoredPod[]> =>
    (await collect(client.pods(nodeName))).map((pod) =>
      isTable ? { ...pod, spec: { nodeName } } : pod,
    );
  const pods = node
    ? await podsOn(node)
    : [
        ...(await fromEach(await nodeNames(client), podsOn)),
        ...(
          (await collect(client.scheduledPods(AS_MUCH_AS_ANSWERS)).catch(unlessBadNode)) ?? []
        ).filter(({ spec }) => !spec.nodeName),
      ];
  const found = matching(pods, flags.selector).filter(
    ({ metadata, status }) =>
      (!name || metadata.name === name) &&
      (!namespace || metadata.namespace === namespace) &&
      meetsAny(status.ports, claimsOfSearch({ port })),
  );
  if (written && found.length === 0 && !flags.watch)
    throw new UsageError(`pod ${written} not found; portledger get pods lists them`);
  return found;
}

export async function readPorts(
  client: Client,
  { node, port, protocol, selector, namespace }: Omit<GetFlags, "output"> & { protocol?: string },
): Promise<FleetPort[]> {
  const held = node
    ? (await collect(client.ports(node, { port }))).map((each) => ({ node, ...each }))
    : await collect(client.fleetPorts({ port }));
  const nodes = selector === undefined ? undefined : new Set(await nodeNames(client, selector));
  return held.filter(
    (each) =>
      (!protocol || each.protocol === protocol) &&
      (!nodes || nodes.has(each.node.toLowerCase())) &&
      (!namespace || each.holder.namespace === namespace),
  );
}

function events(
  client: Client,
  name: string | undefined,
  { node, port, selector, namespace }: GetFlags,
): Listing<NodeEvent> {
  const cursors = new Map<string, number>();
  const wanted = ({ involvedObject: about }: NodeEvent): boolean =>
    (!name || about.name === name) && (!namespace || about.namespace === namespace);
  const readOne = async (each: string): Promise<NodeEvent[]> => {
    const revision = await client.revision(each);
    const found = await collect(client.events(each, { port, since: cursors.get(each) }));
    cursors.set(each, Math.max(revision, found.at(-1)?.revision ?? 0));
    return found.map((event) => ({ node: each, ...event })).filter(wanted);
  };
  const read = async (): Promise<NodeEvent[]> =>
    node
      ? readOne(node)
      : (await fromEach(await nodeNames(client, selector), readOne)).sort((a, b) =>
          compareText(a.lastTimestamp, b.lastTimestamp),
        );

  async function* follow(signal: AbortSignal): AsyncGenerator<NodeEvent[]> {
    while (!node && !signal.aborted) {
      await sleep(POLL_MS, signal);
      yield await read();
    }
    if (!node) return;
    const WebSocket = await webSocketClass();
    const since = cursors.get(node) ?? 0;
    for await (const event of client.watch(node, { since, signal, WebSocket })) {
      if (meetsAny(event.ports, claimsOfSearch({ port })))
        yield [{ node, ...event }].filter(wanted);
    }
  }
  const identify = (event: NodeEvent): string => `${event.node} ${event.revision}`;
  return { kind: "Event", columns: EVENT_COLUMNS, read, follow, identify };
}

async function show<Item>(
  listing: Listing<Item>,
  flags: Omit<GetFlags, "port">,
  single: boolean,
): Promise<number> {
  const { output, watch } = flags;
  const items = await listing.read();
  const isTable = output === "text" || output === "wide";
  const toYaml = output === "yaml" ? (await import("./yaml")).toYaml : undefined;
  const asText = (value: unknown): string =>
    toYaml ? `${watch ? "---\n" : ""}${toYaml(value)}` : toJson(value, watch ? 0 : 2);
  const widths: number[] = [];
  const rowsOf = (some: readonly Item[]): string[][] =>
    toRows(listing.columns, some, output === "wide");
  const printChanges = (changed: Item[], gone: Item[] = []): void => {
    const marked = rowsOf(gone).map((row) => [...row, "(gone)"]);
    if (isTable) printTable([...rowsOf(changed).slice(1), ...marked.slice(1)], widths);
    else
      for (const item of [...changed, ...gone.map((each) => ({ ...each, gone: true }))])
        print(asText(item));
  };

  const list = { apiVersion: "v1", kind: `${listing.kind}List`, metadata: {}, items };
  if (!isTable && watch) printChanges(items);
  else if (!isTable) print(asText(single && items.length === 1 ? items[0] : list));
  else if (items.length > 0 || watch) printTable(rowsOf(items), widths);
  else tell(`No ${listing.kind.toLowerCase()}s found.`);
  if (!watch) return EXIT.fine;

  const stopped = interruption();
  if (listing.follow) {
    for await (const more of listing.follow(stopped)) printChanges(more);
    return EXIT.fine;
  }
  const index = (all: readonly Item[]): Map<string, Item> =>
    new Map(all.map((item) => [listing.identify(item), item]));
  for (let known = index(items); !stopped.aborted; await sleep(POLL_MS, stopped)) {
    const now = index(await listing.read());
    printChanges(
      [...now].flatMap(([key, item]) => (isDeepStrictEqual(known.get(key), item) ? [] : [item])),
      [...known].flatMap(([key, item]) => (now.has(key) ? [] : [item])),
    );
    known = now;
  }
  return EXIT.fine;
}
