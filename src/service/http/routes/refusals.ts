import { z } from "@hono/zod-openapi";
import { groupBy } from "../../../core/collections";
import { newestFirst } from "../../../core/fleet/refusals";
import { LIMITS } from "../../../core/limits";
import { keyOf } from "../../../core/pod/record";
import { timestamp } from "../../../core/text";
import type { Refusal } from "../../../core/values";
import { ALL_SHARDS } from "../../../placement/shards";
import { refusalListSchema } from "../../../protocol/schemas";
import type { Env } from "../../env";
import type { NodeRefusal } from "../../ledger/refusals";
import { directoryOf, indexOf, OPTIONAL, readsOf } from "../../rpc/stubs";
import { FLEET_READERS } from "../auth";
import { option, portSearch, requireInOrder } from "../options";
import { route } from "../route";

const MOST_ITEMS = 200;
const MOST_NODES = 480;
const NODES_AT_ONCE = 8;

async function unlessGrantedElsewhere(env: Env, refusals: NodeRefusal[]): Promise<Refusal[]> {
  const keys = refusals.filter(({ at }) => at).map(keyOf);
  const search = { keys, limit: LIMITS.pageItems };
  const found = ALL_SHARDS.flatMap((shard) =>
    keys.length > 0
      ? indexOf(env, shard, OPTIONAL)
          .findPods(search)
          .catch(() => [])
      : [],
  );
  const byKey = groupBy((await Promise.all(found)).flat(), ([, [key]]) => key);
  return refusals.flatMap(({ at = Number.POSITIVE_INFINITY, ...refusal }) =>
    byKey.get(keyOf(refusal))?.some(([node, [, since]]) => node !== refusal.node && since > at)
      ? []
      : refusal,
  );
}

export const refusalsRoute = route("GET /v1/refusals", {
  summary: "List the latest refusals, and the pods that wait, across the fleet",
  roles: FLEET_READERS,
  query: z.strictObject({
    ...portSearch,
    pod: option.text.describe("Part of the pod's namespace/name"),
    reason: option.text.describe("Part of the reason"),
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
    const unanswered: string[] = [];
    const fromShards = async <Item>(
      of: string,
      ask: (shard: number) => Promise<Item[]>,
    ): Promise<Item[]> => {
      const answers = ALL_SHARDS.map((shard) =>
        ask(shard).catch(() => void unanswered.push(`shard ${shard} of the ${of}`)),
      );
      return (await Promise.all(answers)).flatMap((some) => some ?? []);
    };
    const [refusing, unplaced] = await Promise.all([
      fromShards("fleet index", (shard) => indexOf(env, shard).listRefusing(query)),
      query.state === "Waiting"
        ? []
        : fromShards("pod directory", (shard) => directoryOf(env, shard).listRefusals(query)),
    ]);
    const nodes = refusing.sort(([, a], [, b]) => b - a);
    let items = newestFirst<NodeRefusal>(unplaced);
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
        items: await unlessGrantedElsewhere(env, items.slice(0, limit)),
        more: items.length > limit || nodes.length > 0,
        unanswered,
      },
    ];
  },
});
