// What callers, nodes and the fleet index may ask of one directory shard about its workloads.

import { conflict, invalid, notFound } from "../core/errors";
import type { Policy, WorkloadRecord } from "../core/fleet/schema";
import { canonicalJson } from "../core/json";
import type { Release } from "../core/ledger/draft";
import { requirePreconditions, type Target } from "../core/ledger/pod-commands";
import { clash } from "../core/ledger/restore";
import { LIMITS } from "../core/limits";
import { type Cursor, mapPage, type Page, type PageQuery, takePage } from "../core/page";
import { keyOf, type PodName } from "../core/pod/record";
import type { Labels } from "../core/selectors";
import { cursorOfEntry, type EntryCursor } from "../placement/entry";
import type { Clock } from "../placement/fleet";
import type { Topic } from "../placement/view";
import type { SavedWorkload } from "../protocol/backup";
import type { WorkloadStatus } from "../protocol/schemas";
import type { Controller } from "./controller";
import { historyOf, type Revision, versionToRestore, withCurrent } from "./history";
import {
  NO_PROGRESS,
  type NodeReplicas,
  noReplicasOn,
  type Progress,
  type WorkloadSpec,
} from "./record";
import type { WorkloadStore } from "./store";

export interface WorkloadView {
  workload: WorkloadRecord;
  status?: WorkloadStatus;
}

export interface WorkloadLabels {
  namespace: string;
  labels: Labels;
}

/** The old version is stopped first, perhaps to migrate its data, so it must not be fallen back on. */
function takesOverOutright(policy: Policy, before: Policy | undefined): boolean {
  const stopped = policy.replicas === 0 || before?.replicas === 0;
  return !policy.paused && (stopped || policy.strategy === "Recreate");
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

  /** With `isWhole`, it was written by its author, and not read from here and changed. */
  putWorkload(
    { uid, resourceVersion, version, ...wanted }: WorkloadSpec,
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
    const sameVersion = known?.versions[0].id === version.id;
    const stored = known ? this.store.progress(wanted) : NO_PROGRESS;
    const progress = isWhole ? { ...stored, appliedAt: this.clock.now() } : stored;
    if (sameVersion && known.manifest === wanted.manifest) {
      if (isWhole && !dryRun) this.save(known, progress);
      return { ...this.shown(known), created: false };
    }
    const stable =
      version.id !== progress.stable && takesOverOutright(wanted.policy, known?.policy)
        ? undefined
        : progress.stable;
    const history = known ? historyOf(known, progress.stable) : [];
    const sameSpec = sameVersion && canonicalJson(known.policy) === canonicalJson(wanted.policy);
    const now = this.clock.now();
    const workload: WorkloadRecord = {
      ...wanted,
      uid: known?.uid ?? this.clock.newUid(),
      createdAt: known?.createdAt ?? now,
      // From the clock, so that it never matches that of a deleted namesake.
      revision: Math.max((known?.revision ?? 0) + 1, now),
      generation: (known?.generation ?? 0) + Number(!sameSpec),
      versions: withCurrent(version, history, { stable, manifest: wanted.manifest, now }),
    };
    const shown = known ? this.shown(workload) : { workload };
    if (!dryRun) this.save(workload, { ...progress, stable });
    return { ...shown, created: !known };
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
    for (let after: Cursor | undefined = ["", ""]; after; ) {
      const { items, next } = this.store.page({
        after: [`${after[0]}`, `${after[1]}`],
        limit: LIMITS.pageItems,
      });
      for (const { namespace, versions } of items)
        for (const { pod } of versions)
          all.push({ namespace, labels: JSON.parse(pod.manifest).metadata?.labels ?? {} });
      after = next;
    }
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
    for (const { workload, stable, nodes } of dryRun ? [] : differing) {
      const revision = Math.max(workload.revision, (this.find(workload)?.revision ?? 0) + 1);
      this.save({ ...workload, revision }, { ...NO_PROGRESS, stable });
      for (const node of nodes) this.replicasChanged(node, [workload]);
    }
    return warnings;
  }

  private save(workload: WorkloadRecord, progress?: Progress): void {
    this.store.put(workload);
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
