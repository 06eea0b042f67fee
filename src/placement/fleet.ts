import type { BindingRef, BindOutcome, Bound } from "../core/ledger/binding";
import type { PodRow } from "../core/ledger/draft";
import type { Absence } from "../core/ledger/health";
import type { Target } from "../core/ledger/pod-commands";
import type { Attempt, Submission } from "../core/pod/schema";
import type { Claim, HeldPort } from "../core/values";
import type { FleetView, IndexCalls } from "./view";

/** A service that is somewhere else: any call takes time, and may fail. */
export type Remote<Service> = {
  [Name in keyof Service]: Service[Name] extends (...args: infer Args) => infer Returned
    ? (...args: Args) => Promise<Awaited<Returned>>
    : never;
};

/** What scheduling needs of a node's ledger. */
export interface NodeCalls {
  bind(attempt: Attempt, pods: Submission[], placed: boolean): Promise<Bound>;
  resolve(pods: BindingRef[]): Promise<BindOutcome[]>;
  deletePod(target: Target, force: boolean): Promise<PodRow>;
}

export interface Clock {
  now(): number;
  newUid(): string;
}

export interface Fleet extends Clock {
  random(): number;
  view: FleetView;
  index(shard: number): IndexCalls;
  /** The last time that the node's host was overdue, which its summary has only once it is silent or back. */
  getAbsence(node: string): Promise<Absence | undefined>;
  /** The first that holds one of `claims` there. */
  findHolder(node: string, claims: Claim[]): Promise<HeldPort | undefined>;
  /** Of `pods`, those that the node has. */
  readPods(node: string, pods: Target[]): Promise<(PodRow | undefined)[]>;
  /** For each of `pods`, whether another pod on the node has its name. */
  findNamesakes(node: string, pods: Target[]): Promise<boolean[]>;
}
