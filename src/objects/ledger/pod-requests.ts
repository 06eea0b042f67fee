import { admit } from "../../core/ledger/admit";
import type { Draft } from "../../core/ledger/draft";
import {
  findPod,
  type Preconditions,
  requirePuttable,
  type Target,
} from "../../core/ledger/pod-commands";
import { versionsOf } from "../../core/ledger/state";
import type { AdmitOptions, Submission } from "../../core/ledger/submission";
import { keyOf, type PodRecord } from "../../core/pod/record";
import { requireMayUse } from "../../core/roles";
import type { PodRow } from "../../wire/render";
import type { Result } from "../../wire/schemas";
import type { Visit } from "../env";
import type { Keeper } from "./stored-ledger";

export interface Admitted {
  results: Result[];
  changed: boolean;
  /** False for a dry run, and for a sync that says nothing new. */
  recorded: boolean;
  /** How often the most repeated of its refusals has been seen. */
  repeats: number;
}

export type PutOptions = AdmitOptions & Preconditions & { create: boolean };
export type Put = Admitted & { created: boolean; row?: PodRow };

/** Gives the core's pod commands what only storage has: past pods, manifests and statuses. */
export class PodRequests {
  constructor(private readonly keeper: Keeper) {}

  admit(visit: Visit, pods: Submission[], options: AdmitOptions): Admitted {
    const snapshot = this.keeper.visit(visit);
    const past =
      options.sync && snapshot.counters.pastPods.count > 0
        ? this.keeper.store.pods.pastOfSource(options.source)
        : pods.flatMap((pod) => (pod.finished && this.keeper.past(pod)) || []);
    const pastByName = new Map(past.map((pod) => [keyOf(pod), pod]));
    const done = this.keeper.commit(
      snapshot,
      (draft) => admit(draft, pods, options, pastByName),
      options.dryRun,
    );
    const repeats = done.events.reduce((most, { count }) => Math.max(most, count), 0);
    return {
      results: done.answer,
      changed: done.changed,
      recorded: done.events.length > 0,
      repeats,
    };
  }

  find(visit: Visit, target: Target): PodRecord {
    return findPod(this.keeper.existing(visit).ledger, target, this.keeper.past(target));
  }

  change(
    visit: Visit,
    target: Target,
    command: (draft: Draft, pod: PodRecord) => PodRecord,
  ): PodRow {
    const snapshot = this.keeper.existing(visit);
    const pod = findPod(snapshot.ledger, target, this.keeper.past(target));
    requireMayUse(visit.role, "source", pod.source);
    const row = this.keeper.store.pods.row(pod);
    return { ...row, record: this.keeper.commit(snapshot, (draft) => command(draft, pod)).answer };
  }

  put(visit: Visit, pod: Submission, options: PutOptions): Put {
    const { ledger } = this.keeper.visit(visit);
    const past = this.keeper.past(pod);
    const { uid, resourceVersion, create } = options;
    requirePuttable(
      ledger,
      { namespace: pod.namespace, name: pod.name, uid, resourceVersion },
      past,
      create,
    );
    const admitted = this.admit(visit, [pod], options);
    const created = !past && versionsOf(ledger, pod).length === 0;
    const stored = admitted.results[0]?.admitted
      ? this.find(visit, { namespace: pod.namespace, name: pod.name })
      : undefined;
    return { ...admitted, created, row: stored && this.keeper.store.pods.row(stored) };
  }
}
