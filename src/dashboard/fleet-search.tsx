import type { VNode } from "preact";
import { type Client, collect, type Problem } from "../client";
import { nameOfObject } from "../core/fleet/reasons";
import { objectsIn } from "../core/json";
import { holderName } from "../core/pod/holder";
import { keyOf } from "../core/pod/record";
import { describeClaim, isWildcard } from "../core/ports/claim";
import type { FleetPort, PodMatchList, RefusalList, StoredNode } from "../protocol/schemas";
import { labelTexts, statusOfNode } from "../protocol/wording";
import { param, toPod } from "./address";
import { Problems } from "./attention";
import { Shown, useLive } from "./live";
import { NodeTable } from "./node-table";
import { Badge, describeHolder, NodeLink, rowsWanted, Section, Table } from "./parts";
import { findRefusals, RefusalTable } from "./refusals";
import { matches, namesPool, naturally, partOf, type Search } from "./search";
import { useSession } from "./session";

/** Holders are loaded so many at a time, and sorted here. */
const PORTS_AT_ONCE = 2_000;

interface Found {
  problems: Problem[];
  nodes: StoredNode[];
  held: FleetPort[];
  /** Set if there are more than `held`. */
  more?: { total?: number };
  pods?: PodMatchList;
  refusals: RefusalList;
}

async function find(
  client: Client,
  search: Search,
  wanted: number,
  signal: AbortSignal,
): Promise<Found> {
  const name = partOf(search);
  const filter = { ...(search.ports ?? { holder: name }), signal };
  const [problems, nodes, refusals, pods, ports] = await Promise.all([
    client.problems({ signal }),
    collect(client.nodes({ signal })),
    findRefusals(client, search, { signal }),
    name ? client.findPods({ name, signal }) : undefined,
    collect(client.fleetPorts({ ...filter, limit: PORTS_AT_ONCE + 1 }), wanted + 1),
  ]);
  const more = ports.length > wanted ? { total: await client.countFleetPorts(filter) } : undefined;
  const reaches = reachedAt(search.address, nodes);
  const held = ports
    .slice(0, wanted)
    .filter((each) => matches(search, [holderName(each.holder)], [each]) && reaches(each));
  const withPorts = new Set(held.map(({ node, holder }) => `${node} ${holderName(holder)}`));
  const isLeft = (pod: PodMatchList["items"][number]): boolean =>
    matches(search, [keyOf(pod), pod.container]) && !withPorts.has(`${pod.node} ${keyOf(pod)}`);
  return {
    ...{ held, more, refusals },
    problems: problems.items.filter(({ reason, object, message }) =>
      matches(search, [reason, nameOfObject(object), ...(search.ports ? [] : reasonsIn(message))]),
    ),
    nodes: nodes.filter((node) => isFound(node, search)),
    pods: pods && { ...pods, items: pods.items.filter(isLeft) },
  };
}

/** Such as `OOMKilled` or `HostPortConflict`. */
function reasonsIn(message: string): string[] {
  return message.match(/\b[A-Z][A-Za-z]*[A-Z][a-z]\w*/g) ?? [];
}

/** A port on all addresses has the one that is sought only if its node has, as far as that is known. */
function reachedAt(
  address: string | undefined,
  nodes: readonly StoredNode[],
): (held: FleetPort) => boolean {
  const own = nodes
    .filter(({ status }) =>
      [status.reportedAddress, ...objectsIn(status.addresses).map((each) => each.address)].includes(
        address,
      ),
    )
    .map(({ metadata }) => metadata.name);
  return ({ node, hostIP }) =>
    !address || !isWildcard(hostIP) || own.length === 0 || own.includes(node);
}

function isFound(node: StoredNode, search: Search): boolean {
  return (
    matches(search, [node.metadata.name, ...labelTexts(node), ...statusOfNode(node)]) ||
    (node.status.pools ?? []).some(({ name }) => namesPool(search, name))
  );
}

export function FleetSearch({ search }: { search: Search }): VNode {
  const { client } = useSession();
  const wanted = Math.ceil(rowsWanted("ports") / PORTS_AT_ONCE) * PORTS_AT_ONCE;
  const live = useLive(`${search.text} ${wanted}`, (signal) =>
    find(client, search, wanted, signal),
  );
  return (
    <Shown live={live}>
      {({ problems, nodes, held, more, pods, refusals }) => {
        const refused = refusals.items.length + refusals.unanswered.length;
        const others = problems.length + nodes.length + refused + (pods?.items.length ?? 0);
        return (
          <>
            {(held.length > 0 || search.ports) && <Holders {...{ search, held, more }} />}
            {pods?.items[0] && <Pods {...pods} />}
            {refused > 0 && (
              <Section title="Refused or waiting">
                <RefusalTable list={refusals} />
              </Section>
            )}
            <Problems problems={problems} />
            {nodes.length > 0 && <NodeTable nodes={nodes} />}
            {!search.ports && held.length + others === 0 && (
              <p>No node, pool, pod, holder of a port, refusal or problem matches.</p>
            )}
          </>
        );
      }}
    </Shown>
  );
}

function Holders({ search, held, more }: { search: Search } & Pick<Found, "held" | "more">): VNode {
  const count = more ? (more.total ?? `over ${held.length}`) : held.length;
  return (
    <Section
      title={`${search.ports ? `Port ${search.text.toUpperCase()}` : "Ports"}: ${count} held`}
    >
      <Table
        name="ports"
        items={
          more
            ? held
            : held.toSorted((a, b) => naturally(a.node, b.node) || a.hostPort - b.hostPort)
        }
        more={more}
        keyOf={(each) =>
          `${each.node} ${describeClaim(each)} ${each.hostIP} ${each.holder.uid ?? each.holder.name}`
        }
        empty="Nobody holds it on any node."
        columns={{
          Node: ({ node }) => <NodeLink name={node} search={param("q")} />,
          Port: describeClaim,
          Holder: ({ holder }) => describeHolder(holder),
          State: ({ holder }) => holder.state && <Badge state={holder.state} />,
        }}
      />
    </Section>
  );
}

function Pods({ items, more }: PodMatchList): VNode {
  return (
    <Section title={`Pods: ${more ? "over " : ""}${items.length}`}>
      <Table
        name="pods"
        items={items.toSorted((a, b) => naturally(keyOf(a), keyOf(b)) || naturally(a.node, b.node))}
        keyOf={(pod) => `${pod.node} ${keyOf(pod)} ${pod.state}`}
        columns={{
          Pod: (pod) => <a href={toPod(pod.node, pod)}>{keyOf(pod)}</a>,
          Node: ({ node }) => <NodeLink name={node} />,
          Container: ({ container }) => container,
        }}
      />
    </Section>
  );
}
