import { footprintOf } from "../occupancy";
import { effortPerPod, isClaim } from "../pod/demand";
import { URL_SOURCE } from "../pod/origin";
import { holdsPorts, isServed } from "../pod/record";
import type { PodRecord, Submission } from "../pod/schema";
import type { Floors } from "../ports/pick";
import { PortIndex, portSet } from "../ports/port-index";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Objection } from "../rules/rule";
import type { Claim } from "../values";
import { adopt } from "./adoption";
import { isStray } from "./behind";
import { awaitsConfig } from "./config";
import type { Draft } from "./draft";
import { assess, grant, type NewRecord, newRecord, type Outcome } from "./grant";
import { Handover } from "./handover";
import type { AdmitOptions, Applicant } from "./intent";
import { withdraw } from "./life";
import { refuse } from "./refusal";
import { versionsOf } from "./state";

/** One go through the pods of a request. */
export class Pass {
  private readonly handover: Handover;
  private asked = new PortIndex<null>();
  private readonly floors: Floors = new Map();
  private effort = 1;

  constructor(
    private readonly draft: Draft,
    private readonly options: AdmitOptions,
  ) {
    this.handover = new Handover(draft);
  }

  /** Those that are `doomed` are refused without being judged. */
  run(
    entries: readonly Applicant[],
    dropped: readonly PodRecord[],
    doomed?: ReadonlyMap<Applicant, Objection[]>,
  ): Map<Applicant, Outcome> {
    this.effort = effortPerPod(entries.length);
    for (const pod of dropped) this.handover.retire(pod, { because: "was dropped by its source" });
    const asked: Claim[] = [];
    for (const entry of entries) {
      const { pod, intent } = entry;
      if (doomed?.has(entry) || pod.finished) continue;
      if (intent.kind === "replace")
        this.handover.retire(intent.namesake, { because: "was replaced" }, pod.demand);
      if (intent.kind === "adopt" && intent.stale)
        this.handover.retire(intent.stale, { because: "gave way to the version that runs" });
      if (intent.kind === "replace" || intent.kind === "create") asked.push(...pod.demand.claims);
    }
    this.asked = portSet(asked);
    this.draft.fileReleases();
    return new Map(
      entries.map((entry) => {
        const outcome = this.decide(entry, doomed?.get(entry));
        if (outcome.record && isServed(outcome.record)) this.replaceStrays(outcome.record);
        return [entry, outcome];
      }),
    );
  }

  private replaceStrays(pod: PodRecord): void {
    if (!this.draft.ledger.podsBySource.has(URL_SOURCE)) return;
    for (const stray of versionsOf(this.draft.ledger, pod).filter(isStray))
      withdraw(this.draft, stray, { because: "was replaced" });
  }

  private decide(entry: Applicant, doom: Objection[] | undefined): Outcome {
    const { draft, options } = this;
    const { pod, intent } = entry;
    if (doom) return refuse(draft, entry, doom, options);
    if (intent.kind === "nameTaken")
      return refuse(draft, entry, [{ reason: "AlreadyExists", message: intent.message }], options);
    if (intent.kind === "adopt") {
      const outcome = adopt(draft, intent.running, newRecord(draft, pod, options), pod.manifest);
      return outcome.record ? outcome : refuse(draft, entry, outcome.objections, options);
    }
    if (options.unfit && !isClaim(pod.demand))
      return refuse(draft, entry, [options.unfit], options);
    if (intent.kind === "unchanged") return this.keep(intent.namesake);
    if (intent.kind === "relabel") return this.relabel(entry, intent.namesake);
    if (!pod.finished)
      return this.grantOrRefuse(entry, "namesake" in intent ? intent.namesake : undefined);
    const ended = { ...newRecord(draft, pod, options), state: "Ended" } as const;
    const record = draft.add(ended, { manifest: pod.manifest, status: pod.finished.json });
    return { record, objections: [] };
  }

  /** The pod keeps its terms, but for two that would otherwise work against its sender. */
  private keep(pod: PodRecord): Outcome {
    const { draft, options, effort } = this;
    let record = options.synced && !pod.synced ? draft.amend(pod, { synced: true }) : pod;
    if (record.state !== "Waiting") return { record, objections: [] };
    if (options.adopt && !record.adopt) {
      record = draft.update(record, { adopt: true });
      draft.freed.push(...record.demand.claims);
    }
    return { record, objections: assess(draft.ledger, record, { effort }).objections };
  }

  private relabel(entry: Applicant, namesake: PodRecord): Outcome {
    const { draft, options, effort } = this;
    const { demand, metadataDigest, bytes, manifest, served, unservable } = entry.pod;
    const relabelled = { ...namesake, bytes, served };
    const servedBytes = footprintOf(relabelled).servedBytes - footprintOf(namesake).servedBytes;
    const footprint = { pods: 0, claims: 0, servedBytes, storedBytes: bytes - namesake.bytes };
    const objections = ledgerLimits({ demand, effort, footprint }, draft.ledger.occupancy);
    objections.push(...stopsForNothing({ unservable }, namesake));
    if (objections.length > 0) return refuse(draft, entry, objections, options);
    const fields = { metadataDigest, bytes, served, unservable, author: entry.pod.author };
    return this.keep(draft.update(namesake, fields, { manifest }));
  }

  private grantOrRefuse(entry: Applicant, namesake: PodRecord | undefined): Outcome {
    const { draft, options, asked, effort, floors } = this;
    const { pod } = entry;
    const record = asSuccessor(newRecord(draft, pod, options), namesake);
    const judging = { effort, asked, floors, ...this.handover.turnOf(pod) };
    // What was promised to it is free again.
    if (judging.inherited) floors.clear();
    const harm = stopsForNothing(pod, namesake);
    const outcome =
      harm.length > 0
        ? { objections: [...assess(draft.ledger, record, judging).objections, ...harm] }
        : grant(draft, record, { manifest: pod.manifest }, judging);
    const { objections } = outcome;
    if (objections.length === 0) return outcome;
    // A holder is never traded for a place in the queue.
    const mayWait = !objections.some(({ final }) => final) && !(namesake && holdsPorts(namesake));
    return refuse(draft, entry, objections, options, mayWait);
  }
}

/** A version that no kubelet would start must not take the place of one that it runs. */
function stopsForNothing(
  { unservable, config }: Pick<Submission, "unservable" | "config">,
  namesake: PodRecord | undefined,
): Objection[] {
  if (!namesake || !isServed(namesake) || awaitsConfig(namesake)) return [];
  const fate = unservable ? `be ${unservable}` : config?.waits && `wait: ${config.waits}`;
  if (!fate) return [];
  const message = `the old version stays, as the new one would ${fate}`;
  return [{ reason: "Unservable", message, final: true }];
}

/** A successor carries on with the binding, and with the lease unless it has one of its own. */
function asSuccessor(pod: NewRecord, predecessor: PodRecord | undefined): NewRecord {
  if (!predecessor) return pod;
  const { uid, attempt, ttlSeconds, expiresAt } = predecessor;
  const lease = pod.ttlSeconds === undefined && { ttlSeconds, expiresAt };
  return { ...pod, ...lease, attempt: attempt && { uid, ...attempt } };
}
