import { z } from "@hono/zod-openapi";
import { newestFirst } from "../../../core/fleet/refusals";
import { LIMITS } from "../../../core/limits";
import { timestamp } from "../../../core/text";
import { ALL_SHARDS } from "../../../placement/shards";
import { refusalListSchema } from "../../../protocol/schemas";
import { directoryOf, indexOf, OPTIONAL, readsOf } from "../../rpc/stubs";
import { FLEET_READERS } from "../auth";
import { option, portSearch, requireInOrder } from "../options";
import { route } from "../route";

const MOST_ITEMS = 200;
const MOST_NODES = 480;
const NODES_AT_ONCE = 8;

export const refusalsRoute = route("GET /v1/refusals", {
  summary: "List the latest refusals, and the pods that wait, across the fleet",
  roles: FLEET_READERS,
  query: z.strictObject({
    ...portSearch,
    pod: option.text.describe("Part of the pod's namespace/name"),
    state: z.enum(["Refused", "Waiting"], "must be Refused or Waiting").optional(),
    sinceSeconds: option
      .whole(1, LIMITS.leaseSeconds)
      .describe("Leave out refusals that are older"),
    limit: option.whole(1, MOST_ITEMS),
  }),
  answers: { 200: ["Newest first", refusalListSchema] },
  async handle({ query: { sinceSeconds, limit = MOST_ITEMS, ...filter }, env, identity }) {
    requireInOrder(filter);
    // One more, to know whether there are more.
    const query = {
      ...filter,
      since: sinceSeconds ? Date.now() - 1000 * sinceSeconds : 0,
      limit: limit + 1,
      namespace: identity.namespace,
    };
    const fromShards = async <Item>(ask: (shard: number) => Promise<Item[]>): Promise<Item[]> =>
      (await Promise.all(ALL_SHARDS.map(ask))).flat();
    const [refusing, unplaced] = await Promise.all([
      fromShards((shard) => indexOf(env, shard).listRefusing(query)),
      query.state === "Waiting"
        ? []
        : fromShards((shard) => directoryOf(env, shard).listRefusals(query)),
    ]);
    const nodes = refusing.sort(([, a], [, b]) => b - a);
    let items = newestFirst(unplaced);
    const unanswered: string[] = [];
    // The nodes that refused last come first, so the rest need not be asked once the list is full.
    for (
      let asked = 0;
      asked < MOST_NODES && nodes[0] && timestamp(nodes[0][1]) > (items[limit]?.time ?? "");
      asked += NODES_AT_ONCE
    ) {
      const answers = nodes.splice(0, NODES_AT_ONCE).map(([node]) =>
        readsOf(env, { node, role: "admin" }, OPTIONAL)
          .listRefusals(query)
          .catch(() => void unanswered.push(node)),
      );
      items = newestFirst([
        ...items,
        ...(await Promise.all(answers)).flatMap((some) => some ?? []),
      ]).slice(0, query.limit);
    }
    return [
      200,
      {
        kind: "RefusalList",
        items: items.slice(0, limit),
        more: items.length > limit || nodes.length > 0,
        unanswered,
      },
    ];
  },
});
