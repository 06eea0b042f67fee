import { withBudget } from "../../core/budget";
import { notFound, withCause } from "../../core/errors";
import {
  type EndpointFilter,
  endpointOf,
  type KnownEndpoint,
  narrowed,
} from "../../core/fleet/endpoints";
import { type NamedPod, namedPods, type PodSearch, searchAmong } from "../../core/fleet/pod-search";
import type { Finding } from "../../core/fleet/problems";
import type { RefusalQuery } from "../../core/fleet/refusals";
import { type Publication, summarize } from "../../core/fleet/summary";
import { noteLostToken, whyHeldBack, whyKubeletWaits } from "../../core/ledger/behind";
import { isInManifest } from "../../core/ledger/bisect-manifest";
import { awaitsConfig, describeWait } from "../../core/ledger/config";
import type { PodRow } from "../../core/ledger/draft";
import { feedTagOf, planFeed, type WrittenPod } from "../../core/ledger/feed";
import { noteFetch } from "../../core/ledger/fetched";
import { predecessorsOf } from "../../core/ledger/grant";
import { type Absence, absenceOf } from "../../core/ledger/health";
import {
  findPorts,
  firstHolder,
  firstUnseen,
  heldPorts,
  type PlacedPort,
  type PortCursor,
  type PortFilter,
} from "../../core/ledger/held-ports";
import { assumeSettings } from "../../core/ledger/node-commands";
import { problemsOn } from "../../core/ledger/node-problems";
import { type NodeStatus, nodeStatusOf } from "../../core/ledger/node-status";
import { findPod, type Target } from "../../core/ledger/pod-commands";
import type { NodePart } from "../../core/ledger/restore";
import type { NodeRecord } from "../../core/ledger/schema";
import { livePods, versionsOf } from "../../core/ledger/state";
import { LIMITS } from "../../core/limits";
import type { NodeSettings } from "../../core/node";
import { type Cursor, mapPage, type Page, type PageQuery, takePage } from "../../core/page";
import { DEFAULT_SOURCE } from "../../core/pod/origin";
import { holdsPorts, keyOf, ownsName, type PodName } from "../../core/pod/record";
import type { Claim, Endpoint, HeldPort, LedgerEvent } from "../../core/values";
import type { Feed } from "../../protocol/agent";
import { renderKubeletManifest, renderPod } from "../../protocol/render";
import { asStaticPod } from "../../protocol/static-pod";
import { type NodeRefusal, refusalsOn } from "./refusals";
import {
  type Caller,
  cursorOfPod,
  type EventQuery,
  type PodCursor,
  type PodQuery,
  type StoredLedger,
  sharedIdOf,
} from "./stored-ledger";

export interface NodeView {
  name: string;
  record: NodeRecord;
  status: NodeStatus;
  problems?: Finding[];
}

export function viewOf(stored: StoredLedger): NodeView {
  const record = stored.requireNode();
  const status = nodeStatusOf(stored.ledger);
  const problems = problemsOn(stored.ledger, status);
  return { name: record.settings.name ?? "", record, status, problems };
}

/** What may be asked of a ledger any number of times. */
export class LedgerReads {
  constructor(
    private readonly stored: StoredLedger,
    private readonly caller: Caller,
  ) {
    stored.openFor(caller);
  }

  getNode(): NodeView {
    return viewOf(this.stored);
  }

  getPod(target: Target): PodRow {
    this.stored.requireNode();
    return this.shown(
      this.stored.store.pods.row(this.stored.run((draft) => findPod(draft, target)).answer),
    );
  }

  /** Those that the pod directory has bound here, if they still hold their ports. */
  getPods(targets: readonly Target[]): (PodRow | undefined)[] {
    const { ledger, store } = this.stored;
    let statusBytes = 0;
    return targets.map((target) => {
      const versions = versionsOf(ledger, { ...target, source: DEFAULT_SOURCE });
      const pod = versions.find(({ uid, reported }) => uid === target.uid && !reported);
      const row = pod && this.shown(store.pods.row(pod));
      statusBytes += row?.status?.length ?? 0;
      // The directory has sized the page by the manifests, and knows nothing of these.
      if (!row?.status || statusBytes <= LIMITS.shardPageBytes * 4) return row;
      return { ...row, status: JSON.stringify({ phase: JSON.parse(row.status).phase }) };
    });
  }

  listPods(query: PodQuery): Page<PodRow, PodCursor> {
    return this.list(() => mapPage(this.stored.store.pods.page(query), (row) => this.shown(row)));
  }

  /** By serial. A page ends at so many bytes, of its own or of the manifests that were read for it. */
  listEndpoints(filter: EndpointFilter, after = 0): Page<[serial: number, KnownEndpoint], number> {
    const { ledger, store } = this.stored;
    const items: [number, Endpoint][] = [];
    let [read, bytes, last] = [0, 0, after];
    for (const pod of livePods(ledger).filter(({ serial }) => serial > after)) {
      if (read > LIMITS.pageBytes || bytes > LIMITS.shardPageBytes / 4)
        return { items, next: last };
      const endpoint = holdsPorts(pod) && endpointOf(ledger, store.pods.row(pod));
      for (const each of endpoint ? narrowed(endpoint, filter) : []) {
        items.push([pod.serial, each]);
        bytes += JSON.stringify(each).length;
      }
      read += pod.bytes + (pod.statusBytes ?? 0);
      last = pod.serial;
    }
    return { items };
  }

  listPorts(query: PageQuery<PortCursor> & { port?: number }): Page<HeldPort> {
    return this.list(() => heldPorts(this.stored.ledger, query));
  }

  findPorts(query: PortFilter & PageQuery<number>): Page<PlacedPort, number> {
    return findPorts(this.stored.ledger, query);
  }

  findHolder(claims: readonly Claim[]): HeldPort | undefined {
    return withBudget(() => firstHolder(this.stored.ledger, claims), LIMITS.workStepsPerShard);
  }

  findUnseen(claims: readonly Claim[], uid: string | undefined): HeldPort | undefined {
    return withBudget(() => firstUnseen(this.stored.ledger, claims, uid), LIMITS.workStepsPerShard);
  }

  /** For each pod that the directory would bind here, whether another pod has its name. */
  findNamesakes(pods: readonly Target[]): boolean[] {
    const { ledger } = this.stored;
    return pods.map(({ uid, ...name }) => {
      const pod = { ...name, source: DEFAULT_SOURCE };
      const earlier = new Set(predecessorsOf(ledger, pod));
      return versionsOf(ledger, pod).some(
        (each) => each.uid !== uid && (ownsName(each) || (each.reported && !earlier.has(each))),
      );
    });
  }

  listEvents(query: EventQuery): Page<LedgerEvent, number> {
    return this.list(() => this.stored.store.events.page(query));
  }

  findPods(search: PodSearch): NamedPod[] {
    return searchAmong(namedPods(this.stored.ledger), search);
  }

  listReplicas({ namespace, name }: PodName, limit: number): PodRow[] {
    const { ledger, store } = this.stored;
    return livePods(ledger)
      .filter((pod) => pod.namespace === namespace && pod.workload?.name === name)
      .slice(0, limit)
      .map((pod) => this.shown(store.pods.row(pod)));
  }

  /** Throws if the ledger is damaged anywhere. */
  inspect(): Omit<Publication, "changedAt" | "sentAt"> {
    this.stored.store.verify();
    return this.getSummary();
  }

  listRefusals(query: RefusalQuery): NodeRefusal[] {
    return this.stored.ledger.node ? refusalsOn(this.stored, query) : [];
  }

  getKubeletManifest(byKubelet: boolean): string {
    const { name = "" } = this.stored.requireNode().settings;
    const { role, tokenId } = this.caller;
    // A token without an id may be older than the first word that its ledger has stored.
    if (role === "node" && (byKubelet || tokenId !== sharedIdOf(role)))
      this.stored.run(noteLostToken);
    const { meta } = this.stored.ledger;
    const early = byKubelet ? this.stored.run(whyKubeletWaits).answer : undefined;
    const heldBack = meta.hasServed && (whyHeldBack(this.stored.ledger) ?? early);
    if (heldBack) throw withCause("ServiceUnavailable", "HeldBack", heldBack);
    if (!meta.hasServed || meta.restoring)
      throw notFound(`node ${name} has had no pod for its kubelet yet`);
    const live = livePods(this.stored.ledger);
    const adopted = live.find((pod) => awaitsConfig(pod) && pod.state === "Running");
    if (adopted) {
      const message = `a list would stop pod ${keyOf(adopted)}, which runs, and ${describeWait(adopted.config?.waits)}`;
      throw withCause("ServiceUnavailable", "HeldBack", message);
    }
    // One such pod would void the list.
    const listed = live.filter(({ demand }) => !demand.needsAgent);
    this.stored.run((draft) => noteFetch(draft, listed, byKubelet));
    const rows = listed.filter(isInManifest).map((pod) => this.stored.store.pods.row(pod));
    return renderKubeletManifest(
      byKubelet || role === "node" ? this.withBundles(rows) : rows,
      name,
    );
  }

  getFeed(written: readonly WrittenPod[]): Feed {
    const { name = "" } = this.stored.requireNode().settings;
    if (this.caller.role === "node") this.stored.run(noteLostToken);
    const { ledger, store } = this.stored;
    const heldBack = ledger.meta.restoring
      ? `node ${name} is partly imported`
      : ledger.meta.hasServed && whyHeldBack(ledger);
    if (heldBack) throw withCause("ServiceUnavailable", "HeldBack", heldBack);
    const plan = this.stored.run((draft) => planFeed(draft, written)).answer;
    const write: Feed["write"] = [];
    let bytes = 0;
    for (const { bundle, ...row } of this.withBundles(
      plan.write.map((pod) => store.pods.row(pod)),
    )) {
      if (bytes > LIMITS.pageBytes / 2) break;
      bytes += row.manifest.length + (bundle?.length ?? 0);
      write.push({
        pod: asStaticPod(renderPod(row, name)),
        tag: `${feedTagOf(row.record)}`,
        bundle,
      });
    }
    return { kind: "Feed", ...plan, write, more: write.length < plan.write.length };
  }

  getAbsence(): Absence | undefined {
    return this.stored.run(({ ledger, now }) => absenceOf(ledger.meta, now)).answer;
  }

  getTokenEpoch(): number {
    return this.stored.ledger.meta.tokenEpoch ?? 0;
  }

  /** With `settings`, as it would be once they are set. */
  getSummary(settings?: NodeSettings): Omit<Publication, "changedAt" | "sentAt"> {
    return this.stored.run((draft) => {
      if (settings) assumeSettings(draft, settings);
      return summarize(draft.ledger);
    }, true).answer;
  }

  /** All that a backup needs, with one page of the pods. */
  getBackup(query: PodQuery): Page<PodRow> & { ground: Omit<NodePart, "pods" | "events"> } {
    const { ledger, store } = this.stored;
    const { revision, node, meta: marks, host, occupancy } = ledger;
    const ground = {
      revision,
      node,
      marks,
      host,
      releases: occupancy.releases,
      horizon: store.horizon(),
    };
    const { items = [], next } = node ? store.pods.page(query) : {};
    const sized = (function* (rows: Iterable<PodRow>) {
      for (const row of rows) yield [row, row.bundle?.length ?? 0] as const;
    })(this.withBundles(items));
    const page = takePage<PodRow, Cursor>(sized, cursorOfPod, query.limit, LIMITS.pageBytes / 2);
    return { items: page.items, next: page.next ?? next, revision, ground };
  }

  private *withBundles(rows: readonly PodRow[]): Generator<PodRow> {
    for (const row of rows) {
      const id = row.record.config?.id;
      yield id ? { ...row, bundle: this.stored.store.bundle(id) } : row;
    }
  }

  private shown(row: PodRow): PodRow {
    return { ...row, silent: this.stored.ledger.meta.silent };
  }

  private list<Item, After>(read: () => Page<Item, After>): Page<Item, After> {
    this.stored.requireNode();
    return { ...read(), revision: this.stored.ledger.revision };
  }
}
