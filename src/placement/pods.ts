// Pods that their author has not tied to a node: creating, placing and listing them.

import { zip } from "../core/collections";
import { conflict } from "../core/errors";
import type { DirectoryEntry } from "../core/fleet/schema";
import type { Summary } from "../core/fleet/summary";
import { LIMITS } from "../core/limits";
import { type Cursor, type Page, type PageQuery, takePage } from "../core/page";
import { oldestFirst } from "../core/pod/demand";
import type { Submission } from "../core/pod/schema";
import { withNames } from "../core/pod/submission";
import type { Result } from "../core/values";
import { renderPod } from "../protocol/render";
import type { StoredPod } from "../protocol/schemas";
import type { BindTerms, Created } from "./directory";
import { cursorOfEntry, type EntryCursor, refusedResult, renderEntry, takenMessage } from "./entry";
import { type PlacingFleet, place } from "./placement";
import { inGroups, mergedPage, shardOfPod } from "./shards";

export interface CreateOptions {
  ttlSeconds?: number;
  dryRun?: boolean;
}

/** All or none. `created` is false if all were there already. */
export async function createPods(
  fleet: PlacingFleet,
  pods: readonly Submission[],
  options: CreateOptions,
): Promise<{ pods: StoredPod[]; created: boolean }> {
  const attempt = async (dryRun: boolean | undefined): Promise<Created[]> => {
    const entered = await enter(fleet, pods, { ttlSeconds: options.ttlSeconds, dryRun });
    const taken = entered.find(({ outcome }) => outcome === "taken");
    if (taken) throw conflict(takenMessage(taken.entry));
    return entered;
  };
  // They fall to several shards, and an error should leave none of them behind.
  if (pods.length > 1) await attempt(true);
  const entered = await attempt(options.dryRun);
  return {
    pods: await readEntries(
      fleet,
      entered.map(({ entry }) => entry),
    ),
    created: entered.some(({ outcome }) => outcome === "created"),
  };
}

/** A dry run may take some nodes to be `changed`. */
export async function createAndPlace(
  fleet: PlacingFleet,
  pods: readonly Submission[],
  { ttlSeconds, dryRun }: CreateOptions,
  changed: Summary[] = [],
): Promise<Result[]> {
  // A dry run has to ask the directory apart, since it binds nothing.
  const entered = dryRun ? await enter(fleet, pods, { placed: true, ttlSeconds, dryRun }) : [];
  const older = oldestFirst(fleet.now());
  const order = [...pods.entries()]
    .filter(([at]) => entered[at]?.outcome !== "taken")
    .sort(([, a], [, b]) => older(a, b));
  const placed = await place(
    fleet,
    order.map(([at, pod]) => entered[at]?.entry ?? pod),
    { ttlSeconds, dryRun, changed },
  );
  const results = new Map(
    zip(
      order.map(([at]) => at),
      placed,
    ),
  );
  return zip(pods, entered).map(
    ([pod, taken], at) =>
      results.get(at) ??
      refusedResult(pod, { reason: "AlreadyExists", message: takenMessage(taken.entry) }),
  );
}

function entryPage(
  fleet: PlacingFleet,
  query: PageQuery<EntryCursor>,
): Promise<Page<DirectoryEntry>> {
  return mergedPage(query, cursorOfEntry, (shard, limit) =>
    fleet.directory(shard).list({ ...query, limit }),
  );
}

/** Each as a read of it would show it. */
export async function podPage(
  fleet: PlacingFleet,
  query: PageQuery<EntryCursor>,
): Promise<Page<StoredPod>> {
  const all = await entryPage(fleet, query);
  const nodes = new Set<string | undefined>();
  // A page ends at so many nodes or so many bytes.
  const costs = all.items.map((entry) => {
    const newNodes = -nodes.size + nodes.add(entry.node).size;
    return [
      entry,
      Math.max(newNodes, (entry.bytes / LIMITS.pageBytes) * LIMITS.pageNodes),
    ] as const;
  });
  const { items, next = all.next } = takePage<DirectoryEntry, Cursor>(
    costs,
    cursorOfEntry,
    query.limit,
    LIMITS.pageNodes,
  );
  return { items: await readEntries(fleet, items), next, unanswered: all.unanswered };
}

/** Only its node knows how a bound pod fares, and whether it is still there. */
async function readEntries(
  fleet: PlacingFleet,
  entries: readonly DirectoryEntry[],
): Promise<StoredPod[]> {
  const pods = await inGroups(
    entries.filter(({ replaced }) => !replaced),
    ({ grant }) => grant?.node,
    async (node, group) => {
      const targets = group.map(({ namespace, name, uid }) => ({ namespace, name, uid }));
      const rows = node && (await fleet.readPods(node, targets).catch(() => undefined));
      if (!rows) return group.map(renderEntry);
      // With the directory's resourceVersion, which its routes take as a precondition.
      return zip(group, rows).map(
        ([{ revision }, row]) =>
          row && renderPod({ ...row, record: { ...row.record, revision } }, node),
      );
    },
  );
  return pods.filter((pod) => pod !== undefined);
}

/** A generated name that happens to be taken is generated again. */
async function enter(
  fleet: PlacingFleet,
  pods: readonly Submission[],
  terms: CreateOptions & BindTerms,
): Promise<Created[]> {
  const entered = await inGroups(withNames(pods, fleet.newUid), shardOfPod, (shard, group) =>
    fleet.directory(shard).create(group, terms),
  );
  return Promise.all(
    zip(pods, entered).map(async ([pod, each]) =>
      pod.generateName && each.outcome === "taken"
        ? ((await enter(fleet, [pod], terms))[0] ?? each)
        : each,
    ),
  );
}
