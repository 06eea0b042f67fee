import {
  type Claim,
  type Client,
  collect,
  type FleetPort,
  type StoredNode,
  type StoredPod,
} from "../../client";
import { sleep } from "../../client/transport";
import { compareText } from "../../core/text";
import { connect } from "../connect";
import { interruption } from "../interruption";
import { EXIT, print, printJson, printTable, tell, UsageError } from "../terminal";
import {
  type Column,
  EVENT_COLUMNS,
  NODE_COLUMNS,
  type NodeEvent,
  POD_COLUMNS,
  PORT_COLUMNS,
  toRows,
} from "./columns";
import { fromEach, matching, nodeNames, podName } from "./lookup";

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

const POLL_MS = 2_000;

export function get(kind: string, name: string | undefined, flags: GetFlags): Promise<number> {
  const client = connect();
  const single = name !== undefined && (kind === "node" || kind === "pod");
  if (kind === "node") {
    const only = name ?? flags.node;
    const read = async (): Promise<StoredNode[]> =>
      matching(only ? [await client.getNode(only)] : await collect(client.nodes()), flags.selector);
    if (flags.port)
      throw new UsageError(`to find the nodes that have a port, use portledger who ${flags.port}`);
    return show(
      { kind: "Node", columns: NODE_COLUMNS, read, identify: ({ metadata }) => metadata.name },
      flags,
      single,
    );
  }
  if (kind === "pod") {
    const identify = ({ metadata }: StoredPod): string => metadata.uid;
    return show(
      { kind: "Pod", columns: POD_COLUMNS, read: () => readPods(client, name, flags), identify },
      flags,
      single,
    );
  }
  if (kind === "event") return show(events(client, name, flags), flags, false);
  const only = name === undefined ? {} : parsePort(name);
  const identify = (held: FleetPort): string =>
    JSON.stringify({ ...held, holder: held.holder.uid ?? held.holder.name });
  return show(
    {
      kind: "Port",
      columns: PORT_COLUMNS,
      read: () => readPorts(client, { ...flags, ...only }),
      identify,
    },
    flags,
    false,
  );
}

export function parsePort(written: string): { port: number; protocol?: string } {
  const [, number, protocol] = /^(\d{1,5})(?:\/(tcp|udp|sctp))?$/i.exec(written) ?? [];
  const port = Number(number);
  if (port >= 1 && port <= 65_535) return { port, protocol: protocol?.toUpperCase() };
  throw new UsageError(`${JSON.stringify(written)} is not a port; write it as 8080 or 53/udp`);
}

function hasPort(claims: readonly Claim[], port: number | undefined): boolean {
  return (
    !port ||
    claims.some(
      ({ hostPort, count }) => hostPort > 0 && hostPort <= port && port < hostPort + count,
    )
  );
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
        ...(await collect(client.scheduledPods())).filter(({ spec }) => !spec.nodeName),
      ];
  const found = matching(pods, flags.selector).filter(
    ({ metadata, status }) =>
      (!name || metadata.name === name) &&
      (!namespace || metadata.namespace === namespace) &&
      hasPort(status.ports, port),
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
    const { WebSocket } = await import("ws");
    for await (const event of client.watch(node, {
      since: cursors.get(node) ?? 0,
      signal,
      WebSocket,
    })) {
      if (hasPort(event.ports, port)) yield [{ node, ...event }].filter(wanted);
    }
  }
  return {
    kind: "Event",
    columns: EVENT_COLUMNS,
    read,
    follow,
    identify: (event) => `${event.node} ${event.revision}`,
  };
}

async function show<Item>(
  listing: Listing<Item>,
  { output, watch }: GetFlags,
  single: boolean,
): Promise<number> {
  const items = await listing.read();
  const widths: number[] = [];
  const rowsOf = (some: readonly Item[]): string[][] =>
    toRows(listing.columns, some, output === "wide");
  const dump = output === "yaml" ? (await import("js-yaml")).dump : undefined;
  const structured = (value: unknown): void =>
    dump
      ? print(`${watch ? "---\n" : ""}${dump(value).trimEnd()}`)
      : watch
        ? print(JSON.stringify(value))
        : printJson(value);
  const isTable = output === "text" || output === "wide";

  if (!isTable && watch) for (const item of items) structured(item);
  else if (!isTable)
    structured(
      single && items.length === 1
        ? items[0]
        : { apiVersion: "v1", kind: `${listing.kind}List`, metadata: {}, items },
    );
  else if (items.length > 0 || watch) printTable(rowsOf(items), widths);
  else tell(`No ${listing.kind.toLowerCase()}s found.`);
  if (!watch) return EXIT.fine;

  const stopped = interruption();
  if (listing.follow) {
    for await (const more of listing.follow(stopped)) {
      if (isTable) printTable(rowsOf(more).slice(1), widths);
      else for (const item of more) structured(item);
    }
    return EXIT.fine;
  }
  const index = (all: readonly Item[]): Map<string, Item> =>
    new Map(all.map((item) => [listing.identify(item), item]));
  for (let known = index(items); !stopped.aborted; await sleep(POLL_MS, stopped)) {
    const now = index(await listing.read());
    const changed = [...now]
      .filter(([key, item]) => JSON.stringify(known.get(key)) !== JSON.stringify(item))
      .map(([, item]) => item);
    const gone = [...known].filter(([key]) => !now.has(key)).map(([, item]) => item);
    if (isTable)
      printTable(
        [
          ...rowsOf(changed).slice(1),
          ...rowsOf(gone)
            .slice(1)
            .map((row) => [...row, "(gone)"]),
        ],
        widths,
      );
    else
      for (const item of [...changed, ...gone.map((each) => ({ ...each, gone: true }))])
        structured(item);
    known = now;
  }
  return EXIT.fine;
}
