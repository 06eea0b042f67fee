// What callers, nodes and the fleet index may ask of one directory shard about its workloads.

import { conflict, invalid, notFound } from "../core/errors";
import type { Finding } from "../core/fleet/problems";
import type { WorkloadRecord } from "../core/fleet/schema";
import { canonicalJson } from "../core/json";
import type { Release } from "../core/ledger/draft";
import { requirePreconditions, type Target } from "../core/ledger/pod-commands";
import { clash } from "../core/ledger/restore";
import { LIMITS } from "../core/limits";
import { type Cursor, mapPage, type Page, type PageQuery, takePage } from "../core/page";
import { keyOf, type PodName } from "../core/pod/record";
import type { Labels } from "../core/selectors";
import { compareText } from "../core/text";
import { cursorOfEntry, type EntryCursor } from "../placement/entry";
import type { Clock } from "../placement/fleet";
import type { Topic } from "../placement/view";
import type { SavedWorkload } from "../protocol/backup";
import {
  bundlesOf,
  type ConfigChange,
  isAffected,
  lacksBundle,
  templateOf,
  withStaleConfig,
  withValues,
} from "./config";
import type { Controller } from "./controller";
import { historyOf, type Revision, versionToRestore } from "./history";
import { problemOf } from "./problems";
import {
  NO_PROGRESS,
  type NodeReplicas,
  noReplicasOn,
  type Progress,
  type WorkloadSpec,
  type WorkloadView,
} from "./record";
import { revise } from "./revise";
import { renderWorkload } from "./spec";
import type { WorkloadStore } from "./store";

export interface WorkloadLabels {
  namespace: string;
  labels: Labels;
}

function selectorOf({ manifest }: Pick<WorkloadSpec, "manifest">): string | undefined {
  const { selector } = JSON.parse(manifest).spec;
  return selector ? canonicalJson(selector) : undefined;
}

/** Discovery goes by labels, so a new selector would hide the replicas from those who look for them. */
function requireSameSelector(known: WorkloadRecord, wanted: Pick<WorkloadSpec, "manifest">): void {
  const [before, after] = [known, wanted].map(selectorOf);
  if (before && after && before !== after && known.kind !== "ReplicationController")
    throw invalid(
      "spec.selector",
      "cannot be changed; keep it, or make a workload of another name",
    );
}

function savedBundles(store: WorkloadStore, workload: WorkloadRecord): SavedWorkload["bundles"] {
  const ids = workload.versions.flatMap(({ pod }) => pod.config?.id ?? []);
  const pairs = ids.map((id) => [id, store.bundle(workload, id)]);
  return ids.length > 0 ? Object.fromEntries(pairs) : undefined;
}

export class Workloads {
  constructor(
    private readonly store: WorkloadStore,
    private readonly controller: Controller,
    private readonly clock: Clock,
  ) {}

  getWorkload(name: PodName): WorkloadView {
    return this.shown(this.require(name));
  }

  listWorkloads(query: PageQuery<EntryCursor>): Page<WorkloadView> {
    return mapPage(this.store.page(query), (workload) => this.shown(workload));
  }

  listProblems(): Finding[] {
    return [...this.all()].flatMap((each) => problemOf(renderWorkload(this.shown(each))) ?? []);
  }

  /** The nodes that have its pods, in order. */
  listHosts(name: PodName): string[] {
    return this.store
      .nodeReplicas(this.require(name))
      .map(({ node }) => node)
      .sort(compareText);
  }

  /** With `isWhole`, it was written by its author, and not read from here and changed. */
  putWorkload(
    { uid, resourceVersion, version, resolved, ...wanted }: WorkloadSpec,
    dryRun = false,
    isWhole = resourceVersion === undefined,
  ): WorkloadView & { created: boolean } {
    const known = this.find(wanted);
    if (known && known.kind !== wanted.kind)
      throw conflict(
        `workload ${keyOf(wanted)} is a ${known.kind}; delete it first, or name the ${wanted.kind} otherwise`,
      );
    requirePreconditions(`workload ${keyOf(wanted)}`, { uid, resourceVersion }, known);
    if (known) requireSameSelector(known, wanted);
    const stored = known ? this.store.progress(wanted) : NO_PROGRESS;
    const applied = isWhole ? { ...stored, appliedAt: this.clock.now() } : stored;
    // Scaling must not take back an undo.
    const keepsValues = known && !isWhole && templateOf(known.versions[0]) === version.id;
    const found = keepsValues ? undefined : resolved;
    const current = lacksBundle(version)
      ? withValues(version, found, known?.versions ?? [])
      : version;
    // A change may have been announced since they were read.
    const { revisions } = applied.config ?? {};
    const config = found ? withStaleConfig(applied).config : revisions && { revisions };
    const before = keepsValues && lacksBundle(version) ? applied : { ...applied, config };
    const { workload, progress } = revise(known, before, wanted, current, this.clock);
    const shown = known ? this.shown(workload) : { workload };
    if (!dryRun && (isWhole || workload !== known)) this.save(workload, progress, bundlesOf(found));
    return { ...shown, created: !known };
  }

  /** Their status is then about an earlier generation, so nobody takes the change for rolled out. */
  configChanged(changes: readonly ConfigChange[]): void {
    for (const namespace of new Set(changes.map((each) => each.namespace)))
      for (const workload of this.all(namespace)) {
        const progress = this.store.progress(workload);
        if (isAffected(workload.versions[0], progress, changes))
          this.save(
            { ...workload, generation: workload.generation + 1 },
            withStaleConfig(progress),
          );
      }
  }

  listRevisions(name: PodName): Revision[] {
    return historyOf(this.require(name), this.store.progress(name).stable);
  }

  undoWorkload(target: Target, dryRun = false, toRevision?: number): WorkloadView {
    const workload = this.require(target);
    const { kind, manifest, policy } = workload;
    const version = versionToRestore(workload, this.listRevisions(target), toRevision);
    return this.putWorkload({ ...target, kind, manifest, policy, version }, dryRun, false);
  }

  deleteWorkload(target: Target, dryRun = false): WorkloadView {
    const shown = this.getWorkload(target);
    requirePreconditions(`workload ${keyOf(target)}`, target, shown.workload);
    if (!dryRun) this.save({ ...shown.workload, deleted: true });
    return shown;
  }

  /** Replicas may come before their workload, from a backup or after a lost shard, and are then adopted. */
  replicasChanged(node: string, replicas: readonly (PodName & Pick<Release, "replicas">)[]): void {
    for (const { namespace, name, replicas: { wanted = true } = {} } of replicas) {
      const workload = { namespace, name };
      const known = this.store.replicasOn(workload, node);
      if (!known && !wanted) continue;
      this.store.putNodeReplicas(workload, {
        ...(known ?? noReplicasOn(node)),
        stale: (known?.stale ?? 0) + 1,
      });
      this.controller.enqueue(workload);
    }
  }

  /** The labels that each workload gives its replicas. */
  listLabels(): WorkloadLabels[] {
    const all: WorkloadLabels[] = [];
    for (const { namespace, versions } of this.all())
      for (const { pod } of versions)
        all.push({ namespace, labels: JSON.parse(pod.manifest).metadata?.labels ?? {} });
    return all;
  }

  wake(topic: Topic): void {
    this.controller.wake(topic);
  }

  backUpWorkloads(query: PageQuery<EntryCursor>): Page<SavedWorkload> {
    const { items, next } = this.store.page(query);
    const saved = (function* (store) {
      for (const workload of items) {
        const each = {
          workload,
          stable: store.progress(workload).stable,
          nodes: store.nodeReplicas(workload).map(({ node }) => node),
          bundles: savedBundles(store, workload),
        };
        yield [each, JSON.stringify(each).length] as const;
      }
    })(this.store);
    const page = takePage<SavedWorkload, Cursor>(
      saved,
      ({ workload }) => cursorOfEntry(workload),
      query.limit,
      LIMITS.shardPageBytes,
    );
    return { items: page.items, next: page.next ?? next };
  }

  /** Returns a warning for each that stays as it is. */
  restoreWorkloads(saved: readonly SavedWorkload[], overwrite: boolean, dryRun: boolean): string[] {
    const warnings: string[] = [];
    const differing = saved.filter(({ workload }) => {
      const known = this.find(workload);
      const same =
        known?.manifest === workload.manifest && known.versions[0].id === workload.versions[0].id;
      if (known && !same && !overwrite)
        throw clash(`workload ${keyOf(workload)} is not as the backup has it`);
      const runs = ({ replicas }: NodeReplicas): boolean =>
        replicas.some(({ missing, unseen }) => !missing && !unseen);
      const stays = known && !same && this.store.nodeReplicas(known).some(runs);
      if (stays)
        warnings.push(
          `workload ${keyOf(workload)} runs, and is not as the backup has it, so it stays as it is; to change it, apply it`,
        );
      return !same && !stays;
    });
    for (const { workload, stable, nodes, bundles } of dryRun ? [] : differing) {
      const revision = Math.max(workload.revision, (this.find(workload)?.revision ?? 0) + 1);
      this.save({ ...workload, revision }, { ...NO_PROGRESS, stable }, bundles);
      for (const node of nodes) this.replicasChanged(node, [workload]);
    }
    return warnings;
  }

  private *all(namespace?: string): Generator<WorkloadRecord> {
    for (let after: Cursor | undefined = [namespace ?? "", ""]; after; ) {
      const { items, next } = this.store.page({
        after: [`${after[0]}`, `${after[1]}`],
        limit: LIMITS.pageItems,
      });
      const own = items.filter((each) => each.namespace === (namespace ?? each.namespace));
      yield* own;
      after = own.length === items.length ? next : undefined;
    }
  }

  private save(
    workload: WorkloadRecord,
    progress?: Progress,
    bundles?: Record<string, string>,
  ): void {
    this.store.put(workload, bundles);
    if (progress) this.store.setProgress(workload, progress, this.clock.now());
    this.controller.enqueue(workload);
  }

  private find(name: PodName): WorkloadRecord | undefined {
    const workload = this.store.get(name);
    return workload?.deleted ? undefined : workload;
  }

  private require(name: PodName): WorkloadRecord {
    const workload = this.find(name);
    if (!workload) throw notFound(`workload ${keyOf(name)} not found`);
    return workload;
  }

  private shown(workload: WorkloadRecord): WorkloadView {
    const [current] = workload.versions;
    return {
      workload: { ...workload, versions: [current] },
      status: this.store.progress(workload).status,
    };
  }
}
