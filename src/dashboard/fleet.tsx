import type { VNode } from "preact";
import { collect } from "../client";
import { param } from "./address";
import { Attention } from "./attention";
import { FleetSearch } from "./fleet-search";
import { Shown, useLive } from "./live";
import { NodeTable } from "./node-table";
import { SearchBox } from "./parts";
import { parseSearch } from "./search";
import { useSession } from "./session";

export function FleetPage(): VNode {
  const search = parseSearch(param("q"));
  return (
    <>
      <h1>Fleet</h1>
      <SearchBox
        label="Search by node, label, pool, pod, reason or port"
        example="vm-1, zone=a, web, 53/udp or 8080-8090"
      />
      {search.text ? <FleetSearch search={search} /> : <Everything />}
      <p class="soft">The fleet view can be a few seconds behind. A node's own page is not.</p>
    </>
  );
}

function Everything(): VNode {
  const { client } = useSession();
  const live = useLive("", async (signal) => {
    const [problems, nodes, refusals] = await Promise.all([
      client.problems({ signal }),
      // The problems name a shard that fails.
      collect(client.nodes({ signal, onUnanswered() {} })),
      client.refusals({ state: "Refused", sinceSeconds: 3600, limit: 50, signal }),
    ]);
    return { problems, nodes, refusals };
  });
  return (
    <Shown live={live}>
      {({ nodes, ...rest }) => (
        <>
          <Attention {...rest} />
          <NodeTable nodes={nodes} />
        </>
      )}
    </Shown>
  );
}
