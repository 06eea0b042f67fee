import { admit } from "../../core/ledger/admit";
import type { Draft, PodRow } from "../../core/ledger/draft";
import {
  findPod,
  type Preconditions,
  requirePuttable,
  type Target,
} from "../../core/ledger/pod-commands";
import { versionsOf } from "../../core/ledger/state";
import type { AdmitOptions } from "../../core/ledger/submission";
import { requireMayUse } from "../../core/pod/origin";
import { keyOf, type PodRecord } from "../../core/pod/record";
import type { Submission } from "../../core/pod/submission";
import type { Result } from "../../core/values";
import type { Caller } from "../env";
import type { StoredLedger } from "./stored-ledger";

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
  constructor(private readonly stored: StoredLedger) {}

  admit(caller: Caller, pods: Submission[], options: AdmitOptions): Admitted {
    const snapshot = this.stored.caller(caller);
    const past =
      options.sync && snapshot.counters.pastPods.count > 0
        ? this.stored.store.pods.pastOfSource(options.source)
        : pods.flatMap((pod) => (pod.finished && this.stored.past(pod)) || []);
    const pastByName = new Map(past.map((pod) => [keyOf(pod), pod]));
    const done = this.stored.commit(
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

  find(caller: Caller, target: Target): PodRecord {
    return findPod(this.stored.existing(caller).ledger, target, this.stored.past(target));
  }

  change(
    caller: Caller,
    target: Target,
    command: (draft: Draft, pod: PodRecord) => PodRecord,
  ): PodRow {
    const snapshot = this.stored.existing(caller);
    const pod = findPod(snapshot.ledger, target, this.stored.past(target));
    requireMayUse(caller.role, "source", pod.source);
    const row = this.stored.store.pods.row(pod);
    return { ...row, record: this.stored.commit(snapshot, (draft) => command(draft, pod)).answer };
  }

  put(caller: Caller, pod: Submission, options: PutOptions): Put {
    const { ledger } = this.stored.caller(caller);
    const past = this.stored.past(pod);
    const { uid, resourceVersion, create } = options;
    requirePuttable(
      ledger,
      { namespace: pod.namespace, name: pod.name, uid, resourceVersion },
      past,
      create,
    );
    const admitted = this.admit(caller, [pod], options);
    const created = !past && versionsOf(ledger, pod).length === 0;
    const stored = admitted.results[0]?.admitted
      ? this.find(caller, { namespace: pod.namespace, name: pod.name })
      : undefined;
    return { ...admitted, created, row: stored && this.stored.store.pods.row(stored) };
  }
}
