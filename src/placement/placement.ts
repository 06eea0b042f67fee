// Finds nodes for pods: pick on the isolate's view, have the directory enter and bind them in one call,
// and go round again with those that were refused. Any number of callers can run it at once.

import { finishes, keyFor, withBudget } from "../core/budget";
import { zip } from "../core/collections";
import type { DirectoryEntry } from "../core/fleet/schema";
import type { Summary } from "../core/fleet/summary";
import { LIMITS } from "../core/limits";
import { footprintOf } from "../core/occupancy";
import { isClaim } from "../core/pod/demand";
import { keyOf } from "../core/pod/record";
import { toResult } from "../core/pod/result";
import type { Rejection, Submission } from "../core/pod/schema";
import { withNames } from "../core/pod/submission";
import { hasSpec } from "../core/pod/uid";
import type { Result } from "../core/values";
import { type Choice, choose, type NodesByReason, type Option, whyNoNode } from "./choose";
import { nameHolder } from "./clash";
import type { DirectoryCalls, Tried } from "./directory";
import { refusedResult, toSubmission } from "./entry";
import type { Fleet, Remote } from "./fleet";
import { withFewPairs } from "./pairing";
import { ALL_SHARDS, inGroups, shardOfPod } from "./shards";
import type { Load, Shape } from "./simulated-node";
import type { IndexCalls } from "./view";

export interface PlacingFleet extends Fleet {
  directory(shard: number): Remote<DirectoryCalls>;
  /** Whether a shard of the directory does not answer. Absent where shards do not fail one by one. */
  isAway?(shard: number): Promise<boolean>;
}

export interface PlaceOptions {
  ttlSeconds?: number;
  dryRun?: boolean;
  /** The nodes that a dry run takes to be changed or new, fresh from their ledgers. */
  changed?: Summary[];
}

interface QueuedPod {
  /** With a uid once the directory has it. */
  pod: Submission;
  /** As it was asked for, if its name is made up. */
  unnamed?: Submission;
  /** Tells its pick apart in the view. */
  key: string;
  refusedBy: Shape["refusedBy"];
  metNamesake?: boolean;
  result?: Result;
}

/** What a round has found for a pod: a node, or why there is none. */
type Step = { queued: QueuedPod } & (
  | (Choice & { runsAs?: string })
  | { objections: [Rejection, ...Rejection[]]; nodesByReason?: NodesByReason; clashOn?: string }
);

/** In a large fleet a few shards have nodes enough. */
const FIRST_SHARDS = 2;
const NODES_ENOUGH = 48;
/** Names times nodes, in one round. */
const MOST_QUESTIONS = 50_000;
/** So many different refusals of one request name a holder. */
const MOST_HOLDERS = 32;
const OVER_BUDGET = {
  reason: "OverBudget",
  message: "finding a node took more work than one request may; place fewer pods at a time",
};

/** `pods` are in the order of who wins. They are new, or else entries of the directory. */
export async function place(
  fleet: PlacingFleet,
  pods: readonly (Submission & Partial<DirectoryEntry>)[],
  options: PlaceOptions = {},
): Promise<Result[]> {
  const queue = zip(pods, await withLiveNames(fleet, pods)).map(
    ([asked, pod]): QueuedPod => ({
      pod: pod.rejectedBy ? toSubmission(pod as DirectoryEntry) : pod,
      unnamed: asked.generateName ? asked : undefined,
      key: fleet.newUid(),
      refusedBy: { ...pod.rejectedBy },
      result: pod.grant,
    }),
  );
  return new Placement(fleet, queue, options).run();
}

/** A name decides a pod's directory shard, so one that is made up keeps clear of the shards that are away. */
async function withLiveNames<Pod extends Submission>(
  { newUid, isAway }: PlacingFleet,
  pods: readonly Pod[],
): Promise<Pod[]> {
  const named = withNames(pods, newUid);
  const open = named.filter(({ generateName, uid }) => generateName && !uid);
  if (
    !isAway ||
    !(await Promise.all([...new Set(open.map(shardOfPod))].map(isAway))).includes(true)
  )
    return named;
  const away = await Promise.all(ALL_SHARDS.map(isAway));
  return away.includes(false)
    ? withNames(pods, newUid, (pod) => away[shardOfPod(pod)] === true)
    : named;
}

class Placement {
  private calls = 0;
  /** Set once the quick look has failed a pod, which is refused only on all shards as they are now. */
  private thorough = false;
  /** A dry run's picks, which the view does not remember. */
  private readonly tentative = new Map<string, Load[]>();

  constructor(
    private readonly fleet: PlacingFleet,
    private readonly queue: readonly QueuedPod[],
    private readonly options: PlaceOptions,
  ) {}

  async run(): Promise<Result[]> {
    const { fleet, queue } = this;
    for (;;) {
      const open = queue.filter(({ result }) => !result);
      if (open.length === 0) return queue.flatMap(({ result }) => result ?? []);
      // Beside one call for each pod that it has placed.
      if (this.calls >= LIMITS.callsPerPlacement + queue.length - open.length) {
        await this.commit(open.map((queued) => ({ queued, objections: [OVER_BUDGET] })));
        continue;
      }
      const { nodes, failure } = await this.survey(open.length);
      const strays = this.findStrays(open);
      if (strays.length > 0) {
        await this.commit(strays);
        continue;
      }
      const steps = withBudget(() => this.choose(open, nodes));
      const chosen = steps.filter((step) => "node" in step);
      const refusals = steps.filter((step) => "objections" in step);
      if (steps.length < open.length)
        this.calls += chosen.length > 0 ? LIMITS.callsPerPlacement / 4 : Number.POSITIVE_INFINITY;
      if (chosen.length > 0) {
        await this.commit(
          this.options.dryRun ? chosen : await this.vet(open, chosen, nodes),
        ).finally(() => {
          for (const { queued, node } of chosen)
            if (!queued.result?.admitted || queued.result.node !== node.name)
              fleet.view.forget(node.name, queued.key);
        });
      } else if (this.thorough) {
        if (failure) throw failure;
        await this.commit(await this.withHolders(refusals));
      }
      this.thorough ||= refusals.length > 0;
    }
  }

  /** A shard that is down is passed over. */
  private async survey(pods: number): Promise<{ nodes: Summary[]; failure?: unknown }> {
    const { fleet, thorough } = this;
    const { changed = [] } = this.options;
    const shards = fleet.view.order(fleet.random());
    const index = (shard: number): IndexCalls => ({
      changes: (known) => {
        this.calls++;
        return fleet.index(shard).changes(known);
      },
    });
    let nodes: Summary[] = [];
    let failure: unknown;
    const enough = thorough ? Number.POSITIVE_INFINITY : NODES_ENOUGH * pods;
    for (let read = 0; read < shards.length && nodes.length < enough; ) {
      // Those that were read show how many more it takes.
      const until = read === 0 ? FIRST_SHARDS : Math.ceil((read * enough) / nodes.length);
      const group = shards.slice(read, until);
      read = until;
      for (const answer of await Promise.allSettled(
        group.map((shard) => fleet.view.read(shard, index(shard), thorough)),
      )) {
        if (answer.status === "fulfilled") nodes = nodes.concat(answer.value);
        else failure = answer.reason;
      }
    }
    if (thorough) nodes = nodes.map((node) => fleet.view.latest(node));
    const replaced = new Set(changed.map(({ name }) => name));
    return {
      nodes:
        changed.length > 0
          ? [...nodes.filter(({ name }) => !replaced.has(name)), ...changed]
          : nodes,
      failure,
    };
  }

  /** A pod that a host still runs goes there to be adopted. If it differs, it gets no second copy. */
  private findStrays(open: readonly QueuedPod[]): Step[] {
    const found = new Map(
      this.fleet.view
        .nodesBehind()
        .flatMap((node) =>
          (node.strays ?? []).map((stray) => [keyOf(stray), { node, runsAs: stray.uid }] as const),
        ),
    );
    return open.flatMap((queued): Step[] => {
      const { pod, refusedBy } = queued;
      const stray = found.size > 0 && pod.served && found.get(keyOf(pod));
      if (!stray) return [];
      const { name } = stray.node;
      if (!Object.hasOwn(refusedBy, name) && hasSpec(stray.runsAs, pod.specDigest) !== false)
        return [{ queued, ...stray, load: { claims: [], resources: {} } }];
      const message = `node ${name} is Behind, and runs another version of pod ${keyOf(pod)}; apply that one again, or replace it with --node ${name}`;
      return [{ queued, objections: [{ reason: "AlreadyExists", message }] }];
    });
  }

  /** Gives each pod the emptiest node that takes it. The view has the picks before anything is awaited. */
  private choose(open: readonly QueuedPod[], nodes: readonly Summary[]): Step[] {
    const { view, random } = this.fleet;
    const { dryRun } = this.options;
    const options = dryRun ? this.pretendedOptions(nodes) : view.optionsAmong(nodes, random);
    const alike = new Map<string, Shape>();
    const shapes: Shape[] = [];
    finishes(() => {
      for (const { pod, refusedBy } of open) {
        const work = isClaim(pod.demand) ? undefined : ("pod" as const);
        const shape = { demand: pod.demand, footprint: footprintOf(pod), work, refusedBy };
        // Replicas differ by a few bytes of name.
        const key = keyFor([pod.demand, pod.served, pod.bytes >> 10, refusedBy]);
        shapes.push(alike.get(key) ?? shape);
        if (!alike.has(key)) alike.set(key, shape);
      }
    });
    const outcomes = choose(shapes, options);
    const decided = zip(zip(open.slice(0, outcomes.length), shapes), outcomes);
    const matches = withFewPairs(
      decided.flatMap(([[queued, shape], choice]) =>
        "node" in choice ? { pod: queued, shard: shardOfPod(queued.pod), shape, choice } : [],
      ),
    );
    for (const { pod, choice } of dryRun ? [] : matches)
      view.assume(choice.node.name, pod.key, choice.load);
    return [
      ...matches.map(({ pod, choice }) => ({ queued: pod, ...choice })),
      ...decided.flatMap(([[queued], outcome]) =>
        "node" in outcome
          ? []
          : {
              queued,
              objections: whyNoNode(outcome.reasons, nodes.length),
              nodesByReason: outcome.reasons,
              clashOn: outcome.clashing[0],
            },
      ),
    ];
  }

  /**
   * Asks a node that has not lately answered before anything is bound, since a pod that is sent to a broken
   * node has to wait for it. A pod that has met a namesake is likely to meet more, so all `nodes` are asked of it.
   */
  private async vet(
    open: readonly QueuedPod[],
    chosen: readonly (Step & Choice)[],
    nodes: readonly Summary[],
  ): Promise<Step[]> {
    const { fleet } = this;
    const contested = open.filter(({ metNamesake }) => metNamesake);
    const others = nodes.slice(
      0,
      contested.length && Math.min(MOST_QUESTIONS / contested.length, 500),
    );
    // In a cluster, any node may have gone with its instance a moment ago.
    const isTrusted = (node: string): boolean => !fleet.isAway && fleet.view.answers(node) === true;
    const questions = [
      ...chosen.filter(({ queued, node }) => queued.metNamesake || !isTrusted(node.name)),
      ...others.flatMap((node) => contested.map((queued) => ({ queued, node }))),
    ];
    await inGroups(
      questions,
      ({ node }) => node.name,
      async (name, group) => {
        const pods = group.map(
          ({
            queued: {
              pod: { namespace, name, uid },
            },
          }) => ({ namespace, name, uid }),
        );
        this.calls++;
        const taken =
          fleet.view.answers(name) === false
            ? undefined
            : await fleet
                .findNamesakes(name, pods)
                .catch(() => fleet.view.noteReached(name, false));
        if (taken) fleet.view.noteReached(name, true);
        for (const [index, { queued }] of group.entries()) {
          // Before the directory has had its say, the namesake may be this very pod.
          if (taken && !(taken[index] && queued.pod.uid)) continue;
          queued.refusedBy[name] = [taken ? "AlreadyExists" : "NodeUnavailable"];
          queued.metNamesake ||= taken !== undefined;
        }
      },
    );
    return chosen.filter(({ queued, node }) => !Object.hasOwn(queued.refusedBy, node.name));
  }

  private withHolders(refusals: readonly Step[]): Promise<Step[]> {
    const asked = new Map<string, ReturnType<typeof nameHolder>>();
    const explain = async (step: Step): Promise<Step> => {
      if ("node" in step || !step.clashOn) return step;
      const clash = { node: step.clashOn, claims: step.queued.pod.demand.claims };
      const key = JSON.stringify(clash);
      if (!asked.has(key) && asked.size < MOST_HOLDERS)
        asked.set(key, nameHolder(this.fleet, clash));
      const { sentence } = (await asked.get(key)) ?? {};
      const [{ reason, message }, ...rest] = step.objections;
      return sentence
        ? { ...step, objections: [{ reason, message: `${message}; ${sentence}` }, ...rest] }
        : step;
    };
    return Promise.all(refusals.map(explain));
  }

  private async commit(steps: readonly Step[]): Promise<void> {
    const { fleet } = this;
    const { dryRun, ttlSeconds } = this.options;
    if (dryRun) {
      for (const step of steps) step.queued.result = this.pretend(step);
      return;
    }
    await inGroups(
      steps,
      ({ queued }) => shardOfPod(queued.pod),
      async (shard, group) => {
        const asked = group.map((step) => ({
          pod: step.queued.pod,
          ...("node" in step
            ? { node: step.node.name, runsAs: step.runsAs }
            : { refusal: step.objections[0] }),
        }));
        this.calls++;
        const answers = await fleet
          .directory(shard)
          .place(asked, ttlSeconds)
          .catch((error) => {
            for (const step of group)
              if ("node" in step) fleet.view.noteReached(step.node.name, undefined);
            throw error;
          });
        for (const [step, tried] of zip(group, answers)) this.noteResult(step, tried);
      },
    );
  }

  private noteResult(step: Step, { uid, result, final }: Tried): void {
    const { queued } = step;
    const { view, newUid } = this.fleet;
    if (!uid && queued.unnamed && result?.reason === "AlreadyExists") {
      [queued.pod = queued.pod] = withNames([queued.unnamed], newUid);
      return;
    }
    queued.pod = { ...queued.pod, uid };
    if (result?.admitted || final) queued.result = result;
    else if (!("node" in step))
      queued.result = {
        ...refusedResult(queued.pod, ...step.objections),
        nodesByReason: step.nodesByReason,
      };
    if (!("node" in step) || !result || final) return;
    const { name } = step.node;
    if (result.node === name) view.noteReached(name, true);
    if (result.admitted && result.node === name)
      view.assume(name, queued.key, { ...step.load, claims: result.ports }, result.revision);
    if (result.admitted) return;
    queued.refusedBy[name] = result.reasons;
    queued.metNamesake ||= result.reason === "AlreadyExists";
  }

  /** A changed node's revision may be made up, so it is kept from the view, which would believe it. */
  private pretendedOptions(nodes: readonly Summary[]): Option[] {
    const { view, random } = this.fleet;
    const changed = new Set(this.options.changed);
    const unchanged = nodes.filter((node) => !changed.has(node));
    return [
      ...view.optionsAmong(unchanged, random),
      ...Array.from(changed, (node) => ({ node, loads: [], rank: node.footprint.pods + random() })),
    ].map(({ node, loads, rank }) => {
      const own = this.tentative.get(node.name) ?? [];
      return { node, loads: [...loads, ...own], rank: rank + own.length };
    });
  }

  private pretend(step: Step): Result {
    const { uid: _, ...pod } = step.queued.pod;
    if (!("node" in step))
      return { ...refusedResult(pod, ...step.objections), nodesByReason: step.nodesByReason };
    const { node, load } = step;
    this.tentative.set(node.name, [...(this.tentative.get(node.name) ?? []), load]);
    return toResult({
      ...pod,
      node: node.name,
      address: node.settings.address,
      revision: node.revision,
      state: "Granted",
      ports: load.claims,
    });
  }
}
