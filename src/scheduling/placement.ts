// Finds nodes for pods: survey the view, pick, have the view remember the picks, bind, and go round
// again with those that were refused. Stateless, so any number of callers can run it at once.

import { zip } from "../core/collections";
import { unavailable } from "../core/errors";
import { Guess, type Load, type Shape } from "../core/fleet/guess";
import type { Summary } from "../core/fleet/summary";
import type { PodRow } from "../core/ledger/draft";
import type { Target } from "../core/ledger/pod-commands";
import { footprintOf } from "../core/occupancy";
import { toResult } from "../core/pod/result";
import { rankOf } from "../core/rules/judge";
import { plural } from "../core/text";
import type { Result } from "../core/values";
import type { Directory } from "./directory";
import { type Asked, type DirectoryEntry, refusedResult } from "./entry";
import type { Clock, Remote } from "./fleet";
import { ALL_SHARDS, inGroups, shardOf, shardOfPod } from "./shards";
import type { NodePick, Settled, Survey, Surveyed, View } from "./view";

export interface Fleet extends Clock {
  random(): number;
  view(shard: number): Remote<Pick<View, "survey" | "assume" | "settle">>;
  directory(shard: number, repeatable?: boolean): Remote<Directory>;
  /** Of `pods`, those that the node has. */
  readPods(node: string, pods: Target[]): Promise<(PodRow | undefined)[]>;
}

interface Ticket {
  pod: Asked;
  shape: Shape;
  result?: Result;
}

interface Choice {
  ticket: Ticket;
  node: Summary;
  load: Load;
}

/** In a large fleet a few shards have nodes enough, so no shard sees every placement. */
const FIRST_SHARDS = 2;
const NODES_ENOUGH = 48;
const MOST_ROUNDS = 1_000;

/** `entries` are in the order of who wins. */
export async function place(
  fleet: Fleet,
  entries: readonly DirectoryEntry[],
  { dryRun = false, changed = [] }: { dryRun?: boolean; changed?: Summary[] } = {},
): Promise<Result[]> {
  const tickets = entries.map(toTicket);
  const tentative: NodePick[] = [];
  for (let round = 0; ; round++) {
    const open = tickets.filter(({ result }) => !result);
    if (open.length === 0) return tickets.flatMap(({ result }) => result ?? []);
    if (round >= MOST_ROUNDS)
      throw unavailable("the fleet changes faster than the pods can be placed");
    const shapes = new Map(open.map(({ shape }) => [JSON.stringify(shape), shape]));
    const surveyed = await survey(fleet, {
      shapes: [...shapes.values()],
      most: open.length,
      tentative,
      changed,
    });
    const nodes = surveyed.flatMap((each) => each.nodes);
    const choices = choose(open, nodes, fleet.random);
    if (choices.length === 0) await giveUp(fleet, open, [...shapes.keys()], surveyed, dryRun);
    else if (dryRun) for (const choice of choices) tentative.push(pretend(choice));
    else await commit(fleet, choices);
  }
}

function toTicket(entry: DirectoryEntry): Ticket {
  const { namespace, name, uid, demand, warnings, rejectedBy, grant } = entry;
  const shape = { demand, footprint: footprintOf(entry), refusedBy: { ...rejectedBy } };
  return { pod: { namespace, name, uid, demand, warnings }, shape, result: grant };
}

/** A shard that is down is passed over, unless a pod would be refused without it. */
async function survey(fleet: Fleet, asked: Survey): Promise<Surveyed[]> {
  const pods = asked.most;
  const start = Math.floor(fleet.random() * ALL_SHARDS.length);
  const shards = [...ALL_SHARDS.slice(start), ...ALL_SHARDS.slice(0, start)];
  const surveyed: Surveyed[] = [];
  let failure: unknown;
  for (const group of [shards.slice(0, FIRST_SHARDS), shards.slice(FIRST_SHARDS)]) {
    const answers = await Promise.allSettled(
      group.map((shard) =>
        fleet.view(shard).survey({
          ...asked,
          changed: asked.changed.filter(({ name }) => shardOf(name) === shard),
        }),
      ),
    );
    for (const answer of answers) {
      if (answer.status === "fulfilled") surveyed.push(answer.value);
      else failure = answer.reason;
    }
    const total = surveyed.reduce((sum, each) => sum + each.total, 0);
    const found = surveyed.reduce((sum, { nodes }) => sum + nodes.length, 0);
    if (found >= pods && total >= NODES_ENOUGH * pods) return surveyed;
  }
  if (failure && surveyed.every(({ nodes }) => nodes.length === 0)) throw failure;
  return surveyed;
}

/** Gives each pod the emptiest node that takes it. */
function choose(
  tickets: readonly Ticket[],
  nodes: readonly Summary[],
  random: () => number,
): Choice[] {
  const guesses = nodes
    .map((node) => ({ node, rank: node.footprint.pods + random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ node }) => new Guess(node));
  // A node only fills up, so one that did not take a shape never will.
  const unfit = new Map<string, Set<Guess>>();
  return tickets.flatMap((ticket) => {
    const key = JSON.stringify(ticket.shape);
    const tried = unfit.get(key) ?? new Set();
    unfit.set(key, tried);
    for (const [index, guess] of guesses.entries()) {
      const load = tried.has(guess) ? [] : guess.try(ticket.shape);
      if (Array.isArray(load)) {
        tried.add(guess);
        continue;
      }
      guess.add(load);
      guesses.splice(index, 1);
      guesses.splice(guesses.findLastIndex(({ pods }) => pods <= guess.pods) + 1, 0, guess);
      return { ticket, node: guess.node, load };
    }
    return [];
  });
}

function pretend({ ticket, node, load }: Choice): NodePick {
  const { uid = "", ...pod } = ticket.pod;
  const where = { node: node.name, address: node.settings.address, revision: node.revision };
  ticket.result = toResult({ ...pod, ...where, state: "Granted", ports: load.claims });
  return { ...load, uid, node: node.name };
}

async function commit(fleet: Fleet, choices: readonly Choice[]): Promise<void> {
  const viewOf = ({ node }: Choice): number => shardOf(node.name);
  const directoryOf = ({ ticket }: Choice): number => shardOfPod(ticket.pod);
  const remembered = await inGroups(choices, viewOf, (shard, group) =>
    fleet
      .view(shard)
      .assume(group.map((choice) => ({ ...settled(choice), shape: choice.ticket.shape }))),
  );
  const assumed = choices.filter((_, index) => remembered[index]);
  try {
    await inGroups(assumed, directoryOf, async (shard, group) => {
      const assignments = group.map(({ ticket, node }) => ({ ...ticket.pod, node: node.name }));
      const tried = await fleet.directory(shard).place(assignments);
      for (const [{ ticket, node }, { result, final }] of zip(group, tried)) {
        if (result.admitted || final) ticket.result = result;
        else ticket.shape.refusedBy[node.name] = result.reasons;
      }
    });
  } finally {
    // Should this fail, the picks are forgotten after a while anyway.
    const settling = inGroups(assumed, viewOf, (shard, group) =>
      fleet.view(shard).settle(group.map(settled)),
    );
    await settling.catch(() => {});
  }
}

function settled({ ticket: { pod, result }, node, load }: Choice): Settled {
  const taken = result?.admitted && result.node === node.name ? result : undefined;
  const pick = { uid: pod.uid ?? "", node: node.name, revision: taken?.revision };
  return { ...load, ...pick, claims: taken?.ports ?? [] };
}

async function giveUp(
  fleet: Fleet,
  tickets: readonly Ticket[],
  shapes: string[],
  surveyed: readonly Surveyed[],
  dryRun: boolean,
): Promise<void> {
  const total = surveyed.reduce((sum, each) => sum + each.total, 0);
  const positions = new Map(shapes.map((shape, index) => [shape, index]));
  const refused = tickets.map(({ pod, shape }) => {
    const position = positions.get(JSON.stringify(shape)) ?? 0;
    const nodesByReason: Record<string, number> = {};
    for (const [reason, count] of surveyed.flatMap(({ reasons }) =>
      Object.entries(reasons[position] ?? {}),
    ))
      nodesByReason[reason] = (nodesByReason[reason] ?? 0) + count;
    const reasons = Object.keys(nodesByReason).sort((a, b) => rankOf(a) - rankOf(b));
    const counted = reasons.map((reason) => `${nodesByReason[reason]} ${reason}`).join(", ");
    const message =
      total === 0
        ? "there is no node yet"
        : `0 of ${plural(total, "node")} can take it: ${counted}`;
    const refusal = { reason: reasons[0] ?? "NoNodes", message };
    const others = reasons.map((reason) => ({ reason, message: "" }));
    const result = { ...refusedResult(pod, refusal, ...others), nodesByReason };
    return { pod: { ...pod, refusal }, result: dryRun ? { ...result, uid: undefined } : result };
  });
  const told = dryRun ? [] : refused.map(({ pod }) => pod);
  const grants = await inGroups(told, shardOfPod, (shard, group) =>
    fleet.directory(shard).giveUp(group),
  );
  for (const [index, [ticket, { result }]] of zip(tickets, refused).entries())
    ticket.result = grants[index] ?? result;
}
