// Gives new pods their numbers. It goes by its own view of the cluster, and by the tickets of the
// pods that any replica has just answered for, which the service puts in one order.

import { randomBytes } from "node:crypto";
import type { Client } from "../../client/client";
import { zip } from "../../core/collections";
import { LIMITS } from "../../core/limits";
import { claimsOfPick } from "../../core/ports/pick";
import { TIMINGS } from "../../core/timings";
import { reasonOf } from "../../host/errors";
import { Troubles } from "../../host/log";
import { schedulingOf } from "../../manifest/kubernetes/pod";
import type { BesideCluster, Ticket } from "../../protocol/kubernetes";
import type { NodeCache } from "../node-cache";
import { type PodCache, UNBOUND } from "../pod-cache";
import { keyOfPod, portsOf } from "../pods";
import { choose, type Moment, type Rival, type Wish } from "./choose";
import { type Site, siteOf, sitesOf, siteToCome } from "./sites";

export interface Picked {
  ticket: string;
  numbers: Map<string, number>;
  sites: Site[];
}

export interface Asking {
  wish: Wish;
  dryRun?: boolean;
  /** What the pod comes with: from an earlier call for the same creation, or from a pod that it copies. */
  brought?: Omit<Picked, "sites">;
}

type Waiting = Asking & { settle(outcome: Picked | Error): void };

/** For each batch. A pod may wait for one and be in the next, within the webhook's 10 s. */
const SERVICE_MS = 3_000;

export class Picker {
  private readonly waiting: Waiting[] = [];
  private readonly troubles = new Troubles();
  private isBusy = false;
  private beside: BesideCluster[] | undefined;
  private version: string | undefined;
  private readonly tickets = new Map<string, Ticket & { until: number }>();

  constructor(
    private readonly nodes: NodeCache,
    private readonly pods: PodCache,
    private readonly client: Client,
  ) {}

  async sites(signal: AbortSignal): Promise<Site[]> {
    await this.askService(signal);
    return sitesOf(this.nodes, this.pods, this.beside ?? []);
  }

  /** While it is away, what it last said will do: the guard has the last word. */
  private async askService(signal: AbortSignal): Promise<void> {
    await this.client.besideCluster({ signal }).then(
      ({ items }) => {
        this.beside = items;
      },
      (error) => {
        if (this.beside) this.doWithout(error);
        else throw signal.aborted ? new Error("the service did not answer in time") : error;
      },
    );
  }

  private doWithout(error: unknown): undefined {
    this.troubles.set([`picking without the service: ${reasonOf(error).slice(0, 300)}`]);
  }

  pick(asking: Asking): Promise<Picked> {
    return new Promise((resolve, reject) => {
      const settle: Waiting["settle"] = (outcome) =>
        outcome instanceof Error ? reject(outcome) : resolve(outcome);
      this.waiting.push({ ...asking, settle });
      if (!this.isBusy) void this.work();
    });
  }

  private async work(): Promise<void> {
    this.isBusy = true;
    while (this.waiting.length > 0) {
      const batch = this.waiting.splice(0, LIMITS.ticketsPerOffer);
      const outcomes = await this.decide(batch).catch((error: Error) => batch.map(() => error));
      for (const [{ settle }, outcome] of zip(batch, outcomes)) settle(outcome);
    }
    this.isBusy = false;
  }

  private async decide(batch: readonly Asking[]): Promise<(Picked | Error)[]> {
    const signal = AbortSignal.timeout(SERVICE_MS);
    await this.askService(signal);
    // The same in each try, so that an offer whose answer was lost is not counted twice.
    const ids = batch.map(() => randomBytes(8).toString("hex"));
    for (;;) {
      const { outcomes, tickets } = this.chooseAll(batch, ids);
      const offer = { after: this.version, tickets };
      const answer = await this.client
        .offerTickets(offer, { signal })
        .catch((error) => this.doWithout(error));
      if (answer) this.troubles.set([]);
      this.version = answer?.version ?? this.version;
      const missed = answer?.missed ?? [];
      for (const ticket of missed.length > 0 ? missed : tickets)
        this.tickets.set(ticket.id, { ...ticket, until: Date.now() + TIMINGS.pickTicket });
      if (missed.length === 0) return outcomes;
    }
  }

  /** In one step, so that each pod is either a ticket, or pending, or on a node. */
  private chooseAll(
    batch: readonly Asking[],
    ids: readonly string[],
  ): { outcomes: (Picked | Error)[]; tickets: Ticket[] } {
    const { nodes, pods, beside = [] } = this;
    for (const [id, { until }] of this.tickets)
      if (until < Date.now() || pods.hasSeenTicket(id)) this.tickets.delete(id);
    const promised = new Map<string, Ticket>(this.tickets);
    for (const id of ids) promised.delete(id);
    const sites = sitesOf(nodes, pods, beside);
    const pending = pods.podsOn(UNBOUND).map((pod) => ({
      ...schedulingOf(pod.spec ?? {}),
      key: keyOfPod(pod),
      claims: portsOf(pod).claims,
    }));
    const supplies: Moment["supplies"] = new Map();
    const tickets: Ticket[] = [];
    const outcomes = zip(batch, ids).map(([{ wish, dryRun, brought }, fresh]) => {
      const again = brought && promised.delete(brought.ticket) ? brought : undefined;
      const rivals: Rival[] = [
        ...pending.filter(({ key }) => key !== wish.key),
        ...Array.from(promised.values(), (each) => ({ ...each, promised: true })),
      ];
      const { nodeName, nodeSelector, nodeTerms, tolerations } = wish;
      // It may name a node that is yet to join.
      const own = nodeName
        ? [
            siteOf(
              nodeName,
              nodes,
              pods,
              beside.find(({ name }) => name === nodeName),
            ),
          ]
        : sites;
      try {
        const former = again?.numbers ?? wish.former;
        const numbers = choose(
          { ...wish, former },
          { sites: own, supplies },
          rivals,
          siteToCome(nodes.rules, wish),
        );
        const claims = wish.picks.flatMap((pick) =>
          claimsOfPick(pick, numbers.get(pick.name) ?? 0),
        );
        const ticket = {
          id: again?.ticket ?? fresh,
          claims,
          nodeName,
          nodeSelector,
          nodeTerms,
          tolerations,
        };
        if (!dryRun) tickets.push(ticket);
        if (!dryRun) promised.set(ticket.id, ticket);
        return { ticket: ticket.id, numbers, sites };
      } catch (error) {
        if (error instanceof Error) return error;
        throw error;
      }
    });
    return { outcomes, tickets };
  }
}
