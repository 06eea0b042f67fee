import { collect, type FleetPort, type StoredNode } from "../client";
import { describeClaim, LAST_PORT } from "../core/ports/claim";
import { plural } from "../core/text";
import { conditionsOf, holderName, labelsOf } from "../wire/wording";
import { badge, h, nodeLink, note, section, table, update } from "./dom";
import { keepLoaded, type Page } from "./page";

const MOST_MATCHES = 201;

export function showFleet(page: Page): void {
  const { client, signal } = page;
  const search = h("input", {
    type: "search",
    placeholder: "vm-1, zone=a, web or 8080",
    maxlength: "253",
  });
  const [banner, results] = [h("div"), h("div", {}, note("Loading…"))];
  update(
    page.root,
    h("h1", {}, "Fleet"),
    h("label", {}, "Search by node, label, pod or port", search),
    banner,
    results,
  );

  let nodes: StoredNode[] | undefined;
  let loadedAt = 0;
  const refresh = keepLoaded(page, banner, async () => {
    const query = search.value.trim();
    if (!nodes || Date.now() - loadedAt > 4_000) {
      nodes = await collect(client.nodes({ signal })).catch((error) => {
        // A node's own token cannot list the fleet.
        const offer = query
          ? h("p", {}, "Open node ", nodeLink(query))
          : note("Type a node's name to open it.");
        if (!nodes) update(results, error.status?.code === 403 && offer);
        throw error;
      });
      loadedAt = Date.now();
    }
    const port =
      /^\d+$/.test(query) && Number(query) >= 1 && Number(query) <= LAST_PORT
        ? Number(query)
        : undefined;
    const held: FleetPort[] = [];
    if (query) {
      for await (const each of client.fleetPorts({
        ...(port ? { port } : { holder: query }),
        limit: MOST_MATCHES,
        signal,
      }))
        if (held.push(each) >= MOST_MATCHES) break;
    }
    const matching = nodes.filter((node) =>
      [node.metadata.name, ...labelTexts(node), ...conditionsOf(node)].some((text) =>
        text.toLowerCase().includes(query.toLowerCase()),
      ),
    );
    update(
      results,
      query &&
        (held.length > 0 || matching.length === 0) &&
        section(port ? `Port ${port}` : "Ports", portTable(held, port)),
      (!query || matching.length > 0) &&
        section(plural(matching.length, "node"), nodeTable(matching)),
    );
  });
  search.addEventListener("input", refresh);
}

export function labelTexts(node: StoredNode): string[] {
  return Object.entries(labelsOf(node)).map(([key, value]) => `${key}=${value}`);
}

export function badges(node: StoredNode): HTMLElement[] {
  const conditions = conditionsOf(node);
  return (conditions.length > 0 ? conditions : ["Ready"]).map(badge);
}

/** Those that need attention come first. */
function nodeTable(nodes: StoredNode[]): HTMLElement {
  const sorted = nodes.toSorted((a, b) => conditionsOf(b).length - conditionsOf(a).length);
  return table(
    sorted,
    "No nodes yet. One appears with its first pod or report: try portledger agent --once.",
    {
      Node: ({ metadata }) => nodeLink(metadata.name),
      Status: badges,
      Pods: ({ status: { pods } }) =>
        `${pods?.holding ?? 0}${pods?.waiting ? `, and ${pods.waiting} waiting` : ""}`,
      Pools: ({ status }) =>
        status.pools
          ?.map(({ name, used, first, last }) => `${name} ${used}/${last - first + 1}`)
          .join(", "),
      Labels: (node) => labelTexts(node).join(", "),
    },
  );
}

function portTable(held: FleetPort[], port: number | undefined): HTMLElement {
  return table(
    held,
    port ? "Nobody holds it on any node." : "No node matches, and no holder of a port.",
    {
      Node: ({ node }) => nodeLink(node),
      Port: describeClaim,
      Holder: ({ holder }) => `${holder.kind} ${holderName(holder)}`,
      State: ({ holder }) => holder.state && badge(holder.state),
    },
  );
}
