// Finds nodes for pods: survey the view, pick, have the view remember the picks, bind, and go round
// again with those that were refused. Stateless, so any number of callers can run it at once.

import { finishes, spend, withBudget } from "../core/budget";
import { zip } from "../core/collections";
import { Guess, type Load, type Shape } from "../core/fleet/guess";
import type { Summary } from "../core/fleet/summary";
import { LIMITS } from "../core/limits";
import { footprintOf } from "../core/occupancy";
import { toResult } from "../core/pod/result";
import type { Result } from "../core/values";
import type { DirectoryEntry } from "./entry";
import { giveUp, outOfBudget, whyNoNode } from "./give-up";
import { ALL_SHARDS, inGroups, shardOf, shardOfPod } from "./shards";
import type { Fleet, Ticket } from "./ticket";
import type { NodePick, Settled, Survey, Surveyed } from "./view";

interface Choice {
  ticket: Ticket;
  node: Summary;
  load: Load;
}

/** In a large fleet a few shards have nodes enough, so no shard sees every placement. */
const FIRST_SHARDS = 2;
const NODES_ENOUGH = 48;
/** Names times nodes, in one round. */
const MOST_QUESTIONS = 50_000;

/** `entries` are in the order of who wins. */
export async function place(
  given: Fleet,
  entries: readonly DirectoryEntry[],
  { dryRun = false, changed = [] }: { dryRun?: boolean; changed?: Summary[] } = {},
): Promise<Result[]> {
  const { fleet, spent } = counting(given);
  const tickets = entries.map(toTicket);
  const tentative: NodePick[] = [];
  for (;;) {
    const open = tickets.filter(({ result }) => !result);
    if (open.length === 0) return tickets.flatMap(({ result }) => result ?? []);
    const shapes = new Map<string, Shape>();
    // Beside one call for each pod that it has placed.
    const affordable =
      spent.calls < LIMITS.callsPerPlacement + tickets.length - open.length &&
      withBudget(() =>
        finishes(() => {
          for (const { shape } of open) shapes.set(keyOfShape(shape), shape);
        }),
      );
    const asked = { shapes: [...shapes.values()], most: open.length, tentative, changed };
    const surveyed = affordable ? await survey(fleet, asked) : [];
    const nodes = surveyed.flatMap((each) => each.nodes);
    const choices: Choice[] = [];
    const chosen = withBudget(() => finishes(() => choose(open, nodes, fleet.random, choices)));
    if (choices.length === 0) {
      const complete = affordable && chosen && !surveyed.some(({ cutShort }) => cutShort);
      await giveUp(
        fleet,
        open,
        complete ? whyNoNode([...shapes.keys()], surveyed) : outOfBudget,
        dryRun,
      );
    } else if (dryRun) {
      for (const choice of choices) tentative.push(pretend(choice));
    } else {
      await commit(fleet, await vet(fleet, open, choices, nodes));
    }
    // A round that took a whole budget counts as many calls.
    spent.calls += chosen ? 0 : LIMITS.callsPerPlacement / 4;
  }
}

function counting(fleet: Fleet): { fleet: Fleet; spent: { calls: number } } {
  const spent = { calls: 0 };
  const counted =
    <Args extends unknown[], T>(call: (...args: Args) => T) =>
    (...args: Args): T => {
      spent.calls++;
      return call(...args);
    };
  const [view, directory, findNamesakes] = [
    counted(fleet.view),
    counted(fleet.directory),
    counted(fleet.findNamesakes),
  ];
  return { fleet: { ...fleet, view, directory, findNamesakes }, spent };
}

function keyOfShape(shape: Shape): string {
  const key = JSON.stringify(shape);
  spend(key.length / 2);
  return key;
}

/**
 * Asks the chosen nodes before anything is bound, since a pod that is sent to a broken node has to
 * wait for it. A pod that has met a namesake is likely to meet more, so all `nodes` are asked of it.
 */
async function vet(
  fleet: Fleet,
  open: readonly Ticket[],
  choices: readonly Choice[],
  nodes: readonly Summary[],
): Promise<Choice[]> {
  const contested = open.filter(({ metNamesake }) => metNamesake);
  const others = nodes.slice(
    0,
    contested.length && Math.min(MOST_QUESTIONS / contested.length, 500),
  );
  const questions = [
    ...choices,
    ...others.flatMap((node) => contested.map((ticket) => ({ ticket, node }))),
  ];
  await inGroups(
    questions,
    ({ node }) => node.name,
    async (name, group) => {
      const pods = group.map(
        ({
          ticket: {
            pod: { namespace, name, uid },
          },
        }) => ({ namespace, name, uid }),
      );
      const taken = await fleet.findNamesakes(name, pods).catch(() => undefined);
      for (const [index, { ticket }] of group.entries()) {
        if (taken && !taken[index]) continue;
        ticket.shape.refusedBy[name] = [taken ? "AlreadyExists" : "NodeUnavailable"];
        ticket.metNamesake ||= taken !== undefined;
      }
    },
  );
  return choices.filter(({ ticket, node }) => !Object.hasOwn(ticket.shape.refusedBy, node.name));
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

/** Gives each pod the emptiest node that takes it, and adds that to `choices`. */
function choose(
  tickets: readonly Ticket[],
  nodes: readonly Summary[],
  random: () => number,
  choices: Choice[],
): void {
  const guesses = nodes
    .map((node) => ({ node, rank: node.footprint.pods + random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ node }) => new Guess(node));
  // A node only fills up, so one that did not take a shape never will.
  const unfit = new Map<string, Set<Guess>>();
  for (const ticket of tickets) {
    const key = JSON.stringify(ticket.shape);
    const tried = unfit.get(key) ?? new Set();
    unfit.set(key, tried);
    for (const [index, guess] of guesses.entries()) {
      spend(1);
      const load = tried.has(guess) ? [] : guess.try(ticket.shape);
      if (Array.isArray(load)) {
        tried.add(guess);
        continue;
      }
      guess.add(load);
      guesses.splice(index, 1);
      guesses.splice(guesses.findLastIndex(({ pods }) => pods <= guess.pods) + 1, 0, guess);
      choices.push({ ticket, node: guess.node, load });
      break;
    }
  }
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
