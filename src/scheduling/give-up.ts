// Says why pods found no node, to their caller and to the directory.

import { zip } from "../core/collections";
import type { Shape } from "../core/fleet/guess";
import type { Rejection } from "../core/pod/record";
import { rankOf } from "../core/rules/judge";
import { abridge, plural } from "../core/text";
import { refusedResult } from "./entry";
import { inGroups, shardOfPod } from "./shards";
import type { Fleet, Ticket } from "./ticket";
import type { Surveyed } from "./view";

/** The first objection has the message. */
type Explain = (shape: Shape) => {
  objections: [Rejection, ...Rejection[]];
  nodesByReason?: Record<string, number>;
};

export const outOfBudget: Explain = () => ({
  objections: [
    {
      reason: "OverBudget",
      message: "finding a node took more work than one request may; place fewer pods at a time",
    },
  ],
});

export function whyNoNode(shapes: readonly string[], surveyed: readonly Surveyed[]): Explain {
  const total = surveyed.reduce((sum, each) => sum + each.total, 0);
  const positions = new Map(shapes.map((shape, index) => [shape, index]));
  return (shape) => {
    const position = positions.get(JSON.stringify(shape)) ?? 0;
    const nodesByReason: Record<string, number> = {};
    for (const [reason, count] of surveyed.flatMap(({ reasons }) =>
      Object.entries(reasons[position] ?? {}),
    ))
      nodesByReason[reason] = (nodesByReason[reason] ?? 0) + count;
    const reasons = Object.keys(nodesByReason).sort((a, b) => rankOf(a) - rankOf(b));
    const counted = abridge(
      reasons.map((reason) => `${nodesByReason[reason]} ${reason}`),
      20,
    );
    const message =
      total === 0
        ? "there is no node yet"
        : `0 of ${plural(total, "node")} can take it: ${counted}`;
    const others = reasons.map((reason) => ({ reason, message: "" }));
    return { objections: [{ reason: reasons[0] ?? "NoNodes", message }, ...others], nodesByReason };
  };
}

export async function giveUp(
  fleet: Fleet,
  tickets: readonly Ticket[],
  explain: Explain,
  dryRun: boolean,
): Promise<void> {
  const refused = tickets.map(({ pod, shape }) => {
    const { objections, nodesByReason } = explain(shape);
    const result = { ...refusedResult(pod, ...objections), nodesByReason };
    return {
      pod: { ...pod, refusal: objections[0] },
      result: dryRun ? { ...result, uid: undefined } : result,
    };
  });
  const told = dryRun ? [] : refused.map(({ pod }) => pod);
  const grants = await inGroups(told, shardOfPod, (shard, group) =>
    fleet.directory(shard).giveUp(group),
  );
  for (const [index, [ticket, { result }]] of zip(tickets, refused).entries())
    ticket.result = grants[index] ?? result;
}
