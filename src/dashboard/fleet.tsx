import type { VNode } from "preact";
import { type Client, collect } from "../client";
import { describeClaim } from "../core/ports/claim";
import { plural } from "../core/text";
import type { FleetPort, RefusalList, StoredNode } from "../protocol/schemas";
import { conditionsOf, labelTexts } from "../protocol/wording";
import { param } from "./address";
import { Attention } from "./attention";
import { Shown, useLive } from "./live";
import {
  Badge,
  describeHolder,
  isFull,
  NodeBadges,
  NodeLink,
  PoolUse,
  rowsWanted,
  SearchBox,
  Section,
  Table,
} from "./parts";
import { RefusalTable, refusalFilter } from "./refusals";
import { naturally, parseSearch, type Search } from "./search";
import { useSession } from "./session";

/** Holders are loaded so many at a time, and sorted here. */
const PORTS_AT_ONCE = 2_000;

export function FleetPage(): VNode {
  const search = parseSearch(param("q"));
  return (
    <>
      <h1>Fleet</h1>
      <SearchBox
        label="Search by node, label, pool, pod or port"
        example="vm-1, zone=a, web, 53/udp or 8080-8090"
      />
      {search.text ? <Results search={search} /> : <Everything />}
      <p class="soft">The fleet view can be a few seconds behind. A node's own page is not.</p>
    </>
  );
}

function Everything(): VNode {
  const { client } = useSession();
  const live = useLive("", async (signal) => {
    const [nodes, workloads, refusals] = await Promise.all([
      collect(client.nodes({ signal })),
      collect(client.workloads({ signal })),
      client.refusals({ state: "Refused", sinceSeconds: 3600, limit: 20, signal }),
    ]);
    return { nodes, workloads, refusals };
  });
  return (
    <Shown live={live}>
      {(overview) => (
        <>
          <Attention {...overview} />
          <Nodes nodes={overview.nodes} />
        </>
      )}
    </Shown>
  );
}

interface Found {
  nodes: StoredNode[];
  held: FleetPort[];
  /** Set if there are more than `held`. */
  more?: { total?: number };
  refusals: RefusalList;
}

async function find(
  client: Client,
  search: Search,
  wanted: number,
  signal: AbortSignal,
): Promise<Found> {
  const [nodes, refusals] = await Promise.all([
    collect(client.nodes({ signal })),
    client.refusals({ ...refusalFilter(search), signal }),
  ]);
  const filter = { ...(search.ports ?? { holder: search.text }), signal };
  const held = await collect(
    client.fleetPorts({ ...filter, limit: PORTS_AT_ONCE + 1 }),
    wanted + 1,
  );
  const more = held.length > wanted ? { total: await client.countFleetPorts(filter) } : undefined;
  return { nodes, refusals, held: held.slice(0, wanted), more };
}

function Results({ search }: { search: Search }): VNode {
  const { client } = useSession();
  const wanted = Math.ceil(rowsWanted("ports") / PORTS_AT_ONCE) * PORTS_AT_ONCE;
  const live = useLive(`${search.text} ${wanted}`, (signal) =>
    find(client, search, wanted, signal),
  );
  return (
    <Shown live={live}>
      {({ nodes: all, held, more, refusals }) => {
        const nodes = all.filter((node) =>
          wordsFor(node).some((word) => word.toLowerCase().includes(search.text)),
        );
        const count = more ? (more.total ?? `over ${held.length}`) : held.length;
        const refused = refusals.items.length + refusals.unanswered.length > 0;
        return (
          <>
            {(held.length > 0 || search.ports) && (
              <Section
                title={`${search.ports ? `Port ${search.text.toUpperCase()}` : "Ports"}: ${count} held`}
              >
                <Table
                  name="ports"
                  items={
                    more
                      ? held
                      : held.toSorted(
                          (a, b) => naturally(a.node, b.node) || a.hostPort - b.hostPort,
                        )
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
            )}
            {refused && (
              <Section title="Refused or waiting">
                <RefusalTable list={refusals} />
              </Section>
            )}
            {nodes.length > 0 && <Nodes nodes={nodes} />}
            {!search.ports && !refused && held.length + nodes.length === 0 && (
              <p>No node, pool or holder of a port matches, and no refused or waiting pod.</p>
            )}
          </>
        );
      }}
    </Shown>
  );
}

function wordsFor(node: StoredNode): string[] {
  const { pools = [] } = node.status;
  return [
    node.metadata.name,
    ...labelTexts(node),
    ...conditionsOf(node),
    ...pools.map(({ name }) => name),
    pools.some(isFull) ? "full" : "",
  ];
}

/** Those that need attention come first. */
function Nodes({ nodes }: { nodes: StoredNode[] }): VNode {
  const isFine = (node: StoredNode): number => Number(conditionsOf(node).length === 0);
  return (
    <Section title={plural(nodes.length, "node")}>
      <Table
        name="nodes"
        items={nodes.toSorted(
          (a, b) => isFine(a) - isFine(b) || naturally(a.metadata.name, b.metadata.name),
        )}
        keyOf={({ metadata }) => metadata.name}
        empty="No nodes yet. One appears with its first pod or report: try portledger agent --once."
        columns={{
          Node: ({ metadata }) => <NodeLink name={metadata.name} />,
          Status: (node) => <NodeBadges node={node} />,
          Pods: ({ status: { pods } }) =>
            `${pods?.holding ?? 0}${pods?.waiting ? `, and ${pods.waiting} waiting` : ""}`,
          Pools: ({ metadata, status }) =>
            status.pools?.map((pool) => (
              <PoolUse key={pool.name} pool={pool} node={metadata.name} />
            )),
          Labels: (node) => labelTexts(node).join(", "),
        }}
      />
    </Section>
  );
}
