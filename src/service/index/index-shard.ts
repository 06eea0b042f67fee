import { spend } from "../../core/budget";
import { zip } from "../../core/collections";
import { type NamedPod, type PodSearch, searchAmong } from "../../core/fleet/pod-search";
import type { Finding } from "../../core/fleet/problems";
import type { RefusalQuery } from "../../core/fleet/refusals";
import type { Details, Publication, Summary } from "../../core/fleet/summary";
import { own } from "../../core/json";
import { isHeldBy, isUnseen, type PlacedPort } from "../../core/ledger/held-ports";
import { currentProblems } from "../../core/ledger/node-problems";
import type { Tombstone } from "../../core/ledger/tombstone";
import { LIMITS } from "../../core/limits";
import { mapPage, type Page, type PageQuery, takePage } from "../../core/page";
import { originOf } from "../../core/pod/origin";
import type { Demand } from "../../core/pod/schema";
import { claimsOfSearch, describeClaim, meetsAny, type PortSearch } from "../../core/ports/claim";
import { PortIndex } from "../../core/ports/port-index";
import { describeHold } from "../../core/rules/host-ports";
import { TIMINGS } from "../../core/timings";
import type { Claim, HeldPort } from "../../core/values";
import type { Remote } from "../../placement/fleet";
import { lackOfRoom } from "../../placement/simulated-node";
import { type Changes, tagOf } from "../../placement/view";
import type { LedgerReads } from "../ledger/reads";
import { type Shedding, sheddingNow } from "../load/shed";
import { type EndpointQuery, EndpointTable, type RankedEndpoint } from "./endpoint-table";
import { FLEET_VIEW } from "./isolate-view";
import { type ChecksWorld, LedgerChecks } from "./ledger-checks";
import { type NodeCursor, type NodeReader, pageOverNodes, WORK_ON_NODE } from "./node-pages";
import type { Health, NodeTable, Remembered } from "./node-table";
import type { Subscriptions } from "./subscriptions";

export type ListedNode = Details & { name: string };
export type RankedPort = PlacedPort & { node: string };

export interface PortQuery extends PortSearch, PageQuery<NodeCursor> {
  /** Part of the holder's `namespace/name`. */
  holder?: string;
}

export interface Obstacle {
  message: string;
  /** A report from Kubernetes could take it away. */
  mayLift: boolean;
}

export interface ShardProblems {
  findings: Finding[];
  unchecked: number;
  shedding?: Shedding;
}

/** By shard, which may sleep meanwhile. */
const SHEDDING = new Map<number, Shedding>();
const LAG_MEMORY_MS = 60_000;
const PAGES_PER_COUNT = 4;

export function cursorOfPort({ node, position }: RankedPort): NodeCursor {
  return [node, position];
}

/** One shard of the fleet view. All that it has, but the names, can be fetched again from the nodes. */
export class IndexShard {
  private readonly nodes = new Map<string, Summary>();
  private readonly endpoints: EndpointTable;
  private readonly checks: LedgerChecks;
  /** The nodes whose rows are from a release that knew no problems. */
  private outdated: Set<string> | undefined;
  private worstLag = { ms: 0, at: 0 };

  constructor(
    private readonly number: number,
    private readonly table: NodeTable,
    private readonly subscriptions: Subscriptions,
    private readonly ledgerOf: (node: string) => Remote<LedgerReads>,
    files: ChecksWorld["files"],
  ) {
    this.checks = new LedgerChecks({ files, inspect: (node) => this.inspect(node) });
    this.endpoints = new EndpointTable(table.sql, ledgerOf);
    for (const summary of table.summaries()) this.nodes.set(summary.name, summary);
  }

  publish(publication: Publication, rewrite = false): void {
    const { name, content } = publication;
    this.checks.noteHeard(name, content !== undefined);
    if (!this.table.put(publication, rewrite)) return;
    this.subscriptions.note(this.nodes.get(name), content?.summary);
    if (rewrite || !content) this.endpoints.forget(name);
    if (content) this.nodes.set(name, content.summary);
    else this.nodes.delete(name);
    FLEET_VIEW.notePublished(name, content?.summary);
    const [ms, at] = [Date.now() - publication.changedAt, Date.now()];
    if (ms >= this.worstLag.ms || at - this.worstLag.at > LAG_MEMORY_MS) this.worstLag = { ms, at };
  }

  changes(known: Record<string, string>, subscriber?: number): Changes {
    if (subscriber !== undefined) this.subscriptions.add(subscriber);
    const differing = [...this.nodes.values()].filter(
      (node) => own(known, node.name) !== tagOf(node),
    );
    const sizes = (function* () {
      for (const node of differing) yield [node, JSON.stringify(node).length] as const;
    })();
    const { items, next } = takePage(sizes, () => true, LIMITS.pageItems, LIMITS.shardPageBytes);
    return {
      changed: items,
      gone: Object.keys(known).filter((name) => !this.nodes.has(name)),
      more: next !== undefined,
    };
  }

  listNames(query: PageQuery<[string]>): Page<string> {
    return this.table.names(query);
  }

  /** Returns those whose nodes are there. */
  bury(tombstones: readonly Tombstone[]): Tombstone[] {
    return tombstones.filter((each) => !this.table.bury(each));
  }

  lookUp(name: string): Remembered | Tombstone | undefined {
    // As a rule it is a blank ledger that asks.
    if (this.nodes.has(name)) this.checks.doubt(name);
    return this.table.lookUp(name);
  }

  async listNodes(query: PageQuery<[string]>): Promise<Page<ListedNode>> {
    await this.checkLedgers();
    const page = mapPage(this.table.page(query), (node) => this.asChecked(node));
    return { ...page, lagSeconds: this.lagSeconds() };
  }

  async listProblems(only?: string): Promise<ShardProblems> {
    await this.checkLedgers();
    const nodes = this.table.health().filter(({ name }) => name === (only ?? name));
    const findings = nodes.flatMap((node) => currentProblems(this.asChecked(node), Date.now()));
    const unchecked = this.checks.unchecked(nodes.map(({ name }) => name)).length;
    return { findings, unchecked, shedding: SHEDDING.get(this.number) };
  }

  /** Any instance may shed, and any may be asked for the problems. */
  noteShedding(): void {
    SHEDDING.set(this.number, sheddingNow(SHEDDING.get(this.number)));
  }

  async findPods(search: PodSearch): Promise<[node: string, NamedPod][]> {
    const found: [string, NamedPod][] = [];
    for (const { name, footprint } of this.nodes.values()) {
      if (found.length >= search.limit) break;
      const stored = footprint.pods > 0 ? this.table.pods(name) : [];
      const pods = stored
        ? searchAmong(stored, search)
        : await this.ledgerOf(name)
            .findPods(search)
            .catch(() => []);
      for (const pod of pods) found.push([name, pod]);
    }
    return found.slice(0, search.limit);
  }

  async listPorts({ holder, after, limit, ...search }: PortQuery): Promise<Page<RankedPort>> {
    const claims = claimsOfSearch(search);
    const meets = (held: Claim): boolean => meetsAny([held], claims);
    const read: NodeReader<RankedPort> = async (node, from) => {
      const stored = this.storedPorts(node, meets);
      const page: Page<PlacedPort, number> = stored
        ? {
            items: stored
              .filter(meets)
              .map((held, position) => ({ ...held, position }))
              .filter((held) => held.position > from && isHeldBy(held.holder, holder)),
          }
        : await this.ledgerOf(node.name)
            .findPorts({ claims, holder, after: from, limit })
            .catch(() => unanswered(node, meets, from, holder));
      const work = node.runs.length / 20 + (stored?.length ?? WORK_ON_NODE);
      return { ...mapPage(page, (held) => ({ node: node.name, ...held })), work };
    };
    const page = await pageOverNodes(this.nodes.values(), { after, limit }, cursorOfPort, read);
    return { ...page, lagSeconds: this.lagSeconds() };
  }

  /** Undefined if there are more than a few pages can look through. */
  async countPorts(query: Omit<PortQuery, "after" | "limit">): Promise<number | undefined> {
    let [count, after]: [number, PortQuery["after"]] = [0, undefined];
    for (let pages = 0; pages < PAGES_PER_COUNT; pages++) {
      const { items, next } = await this.listPorts({ ...query, after, limit: LIMITS.pageItems });
      count += items.length;
      if (!next) return count;
      after = [`${next[0]}`, Number(next[1])];
    }
    return undefined;
  }

  /** The nodes that have refused or queued a pod, with the last time. */
  listRefusing({ state, since }: RefusalQuery): [node: string, at: number][] {
    return [...this.nodes.values()].flatMap(
      ({ name, refusedAt = 0, hasWaiters }): [string, number][] =>
        (hasWaiters && state !== "Refused") || (refusedAt > since && state !== "Waiting")
          ? [[name, refusedAt]]
          : [],
    );
  }

  async listEndpoints(query: EndpointQuery): Promise<Page<RankedEndpoint>> {
    return {
      ...(await this.endpoints.page(this.nodes.values(), query)),
      lagSeconds: this.lagSeconds(),
    };
  }

  /** For each of `names`, what is in a pod's way that its scheduler cannot see. */
  findObstacles(
    names: readonly string[],
    { uid, claims, picks }: Pick<Demand, "claims" | "picks"> & { uid?: string },
  ): Promise<(Obstacle | undefined)[]> {
    const asked = new PortIndex<null>().with(0, claims, null);
    const meets = (held: Claim): boolean => asked.conflicting(held, 1).length > 0;
    const blocks = (held: HeldPort): boolean =>
      (!uid || held.holder.uid !== uid) &&
      asked.conflicting(held).some(({ claim }) => isUnseen(claim, held));
    const stored = names.map((name) => {
      const node = this.nodes.get(name);
      const ports = node && claims.length > 0 ? this.storedPorts(node, meets) : [];
      spend(ports ? 10 * ports.length : 5_000);
      return {
        held: ports?.find(blocks),
        known: ports !== undefined,
        full: lackOfRoom(node ?? { settings: { name }, runs: [] }, picks),
      };
    });
    return Promise.all(
      zip(names, stored).map(async ([name, { known, full, ...found }]) => {
        const held = known
          ? found.held
          : await this.ledgerOf(name)
              .findUnseen(claims, uid)
              .catch(() => undefined);
        if (!held) return full === undefined ? undefined : { message: full, mayLift: true };
        const message = `host port ${describeClaim(held)} is ${describeHold(held.holder)}`;
        return { message, mayLift: originOf(held.holder.source ?? "").ownNames };
      }),
    );
  }

  /** Fetches the nodes' summaries again, and returns those that did not answer. */
  async refresh(names: readonly string[]): Promise<string[]> {
    const failed: string[] = [];
    for (const node of names) {
      const summary = await this.ledgerOf(node)
        .getSummary()
        .catch(() => void failed.push(node));
      if (summary?.revision)
        this.publish({ ...summary, changedAt: Date.now(), sentAt: Date.now() }, true);
    }
    return failed;
  }

  private checkLedgers(): Promise<void> {
    this.outdated ??= new Set(
      this.table.health().flatMap((each) => (each.problems ? [] : each.name)),
    );
    for (const name of this.outdated) if (!this.checks.findingOn(name)) this.checks.doubt(name);
    return this.checks.run([...this.nodes.keys()]);
  }

  private async inspect(node: string): Promise<void> {
    const summary = await this.ledgerOf(node).inspect();
    if (this.outdated?.delete(node))
      this.publish({ ...summary, changedAt: Date.now(), sentAt: Date.now() }, true);
  }

  /** What a ledger last said counts for nothing once it is gone. */
  private asChecked<Node extends Health>(node: Node): Node {
    const finding = this.checks.findingOn(node.name);
    return finding
      ? { ...node, problems: [finding], status: { ...node.status, reporters: undefined } }
      : node;
  }

  /** The longest that a change has lately taken to get here, and never less than one may take. */
  private lagSeconds(): number {
    const { ms, at } = this.worstLag;
    return (
      Math.round(Math.max(Date.now() - at > LAG_MEMORY_MS ? 0 : ms, TIMINGS.publish) / 100) / 10
    );
  }

  /** Undefined if there are too many for a summary, so that the node has to be asked. */
  private storedPorts(
    { name, runs }: Summary,
    meets: (held: Claim) => boolean,
  ): HeldPort[] | undefined {
    return runs.length < LIMITS.summaryRuns && !runs.some(meets) ? [] : this.table.held(name);
  }
}

/** A node that does not answer must neither stop the list nor look free, so its summary stands in. */
function unanswered(
  { runs }: Summary,
  meets: (held: Claim) => boolean,
  from: number,
  part: string | undefined,
): Page<PlacedPort, number> {
  const holder = { kind: "Reservation", name: "(the node does not answer)" } as const;
  const items = runs.filter(meets).map((run, position) => ({ ...run, holder, position }));
  return { items: part ? [] : items.slice(from + 1) };
}
