import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Client, collect } from "../client";
import { sleep } from "../client/time";
import { holderName } from "../core/pod/holder";
import { keyOf } from "../core/pod/record";
import { describeClaim } from "../core/ports/claim";
import type { HeldPort, LedgerEvent } from "../core/values";
import type { StoredNode, StoredPod } from "../protocol/schemas";
import { age, labelTexts, statusOfNode } from "../protocol/wording";
import { param } from "./address";
import { Problems } from "./attention";
import { Events } from "./events";
import { Shown, useLive } from "./live";
import {
  Badge,
  Badges,
  describeHolder,
  PoolUse,
  rowsWanted,
  SearchBox,
  Section,
  Table,
  When,
} from "./parts";
import { Pods } from "./pods";
import { PortMap } from "./port-map";
import { matches, namesPool, parseSearch, type Search } from "./search";
import { useSession } from "./session";

interface NodeState {
  node: StoredNode;
  /** The lists are at least this new. */
  revision: number;
  pods: StoredPod[];
  held: HeldPort[];
  /** Newest first, and one more than were wanted if there are more. */
  events: LedgerEvent[];
  eventQuery: { limit: number; port?: number };
}

/** A search for anything but one port looks through so many. */
const EVENTS_SEARCHED = 2_000;

function eventQueryNow(): NodeState["eventQuery"] {
  const { text, ports } = parseSearch(param("q"));
  const port = ports?.port === ports?.lastPort ? ports?.port : undefined;
  return { port, limit: 1 + Math.max(rowsWanted("events"), text && !port ? EVENTS_SEARCHED : 0) };
}

/** The lists are loaded again only if the node has changed. */
async function load(
  client: Client,
  name: string,
  signal: AbortSignal,
  last: NodeState | undefined,
): Promise<NodeState> {
  const eventQuery = eventQueryNow();
  const revision = await client.revision(name, { signal });
  const same = last?.revision === revision ? last : undefined;
  const [node, pods, held, events] = await Promise.all([
    client.getNode(name, { signal }),
    same?.pods ?? collect(client.pods(name, { signal })),
    same?.held ?? collect(client.ports(name, { signal })),
    same && JSON.stringify(same.eventQuery) === JSON.stringify(eventQuery)
      ? same.events
      : collect(
          client.events(name, { newestFirst: true, ...eventQuery, signal }),
          eventQuery.limit,
        ),
  ]);
  return { node, revision, pods, held, events, eventQuery };
}

/** Calls `onEvent` for each event from now on. Returns whether it is connected. */
function useWatch(name: string, onEvent: () => void): boolean {
  const { client } = useSession();
  const [connected, setConnected] = useState(false);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const follow = async (): Promise<void> => {
      const since = await client.revision(name, { signal });
      for await (const _ of client.watch(name, { since, signal, onConnection: setConnected }))
        onEvent();
    };
    void (async () => {
      // The page's own loading says what is wrong.
      for (; !signal.aborted; await sleep(5_000, signal)) await follow().catch(onEvent);
    })();
    return () => leaving.abort();
  }, []);
  return connected;
}

export function NodePage({ name }: { name: string }): VNode {
  const { client } = useSession();
  const live = useLive<NodeState>(name, (signal, last) => load(client, name, signal, last));
  const connected = useWatch(name, live.refresh);
  // Apart, since a ledger that is lost gives nothing else.
  const { data: problems } = useLive(name, (signal) => client.problems({ node: name, signal }));
  const fatal = problems?.items.find(
    ({ reason }) => reason === "NodeLost" || reason === "NodeDamaged",
  );
  useEffect(live.refresh, [param("events"), param("q")]);
  return (
    <>
      <h1>
        {name} {fatal && <Badge state={fatal.reason.replace("Node", "")} />}
      </h1>
      {!live.data && <Problems problems={problems?.items ?? []} />}
      <Shown live={live}>
        {({ node, pods, held, events, eventQuery: { limit } }) => {
          const search = searchOn(node);
          const found = new Set(
            pods
              .filter(({ status }) => matches(search, [status.container]))
              .map(({ metadata }) => metadata.uid),
          );
          return (
            <>
              <Facts node={node} />
              <Problems problems={problems?.items ?? []} />
              <SearchBox
                label="Search by pod, pool, reason or port"
                example="web, 53/udp or 8080-8090"
              />
              <Pods troubled pods={pods} held={held} search={search} />
              <Section title="Ports">
                <PortMap held={held} pools={node.status.pools ?? []} search={search} />
                {node.status.pools?.map((pool) => (
                  <PoolUse key={pool.name} pool={pool} node={name} />
                ))}
                <Table
                  name="ports"
                  items={held.filter(
                    (each) =>
                      found.has(`${each.holder.uid}`) ||
                      matches(search, [holderName(each.holder), each.name], [each]),
                  )}
                  keyOf={(each) =>
                    `${describeClaim(each)} ${each.hostIP} ${each.holder.uid ?? each.holder.name}`
                  }
                  empty={search.text ? "No held port matches." : "No port is held."}
                  columns={{
                    Port: describeClaim,
                    Name: (each) => each.name,
                    Holder: ({ holder }) => describeHolder(holder),
                    Source: ({ holder }) => holder.source,
                    Until: ({ holder }) => holder.expiresAt && <When time={holder.expiresAt} />,
                  }}
                />
              </Section>
              <Pods pods={pods} held={held} search={search} />
              <Events
                events={events
                  .slice(0, limit - 1)
                  .filter(({ involvedObject: { namespace, name }, reason, ports }) =>
                    matches(search, [namespace && keyOf({ namespace, name }), reason], ports),
                  )}
                more={events.length >= limit && limit <= rowsWanted("events") + 1}
                empty={search.text ? "No event matches." : "None yet."}
                live={connected && !live.error}
              />
            </>
          );
        }}
      </Shown>
    </>
  );
}

/** A pool's name stands for its ports. */
function searchOn({ status }: StoredNode): Search {
  const search = parseSearch(param("q"));
  const pool = status.pools?.find(({ name }) => namesPool(search, name));
  return pool ? { ...search, ports: { port: pool.first, lastPort: pool.last } } : search;
}

function Facts({ node }: { node: StoredNode }): VNode {
  const { reporters = [], quarantinedUntil } = node.status;
  const heard = reporters.map(
    ({ name, observedAt }) => `${name} reported ${age(observedAt, Date.now())} ago`,
  );
  const facts = [
    ...labelTexts(node),
    ...(heard.length > 0 ? heard : ["no agent reports"]),
    ...(quarantinedUntil
      ? [`quarantined until ${new Date(quarantinedUntil).toLocaleString()}`]
      : []),
  ];
  return (
    <p class="soft">
      <Badges states={statusOfNode(node)} /> {facts.join(" · ")}
    </p>
  );
}
