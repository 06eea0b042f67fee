// What the steps of a placement share.

import type { Shape } from "../core/fleet/guess";
import type { PodRow } from "../core/ledger/draft";
import type { Target } from "../core/ledger/pod-commands";
import type { Result } from "../core/values";
import type { Directory } from "./directory";
import type { Asked } from "./entry";
import type { Clock, Remote } from "./fleet";
import type { View } from "./view";

export interface Fleet extends Clock {
  random(): number;
  view(shard: number): Remote<Pick<View, "survey" | "assume" | "settle">>;
  directory(shard: number, repeatable?: boolean): Remote<Directory>;
  /** Of `pods`, those that the node has. */
  readPods(node: string, pods: Target[]): Promise<(PodRow | undefined)[]>;
  /** For each of `pods`, whether another pod on the node has its name. */
  findNamesakes(node: string, pods: Target[]): Promise<boolean[]>;
}

export interface Ticket {
  pod: Asked;
  shape: Shape;
  result?: Result;
  metNamesake?: boolean;
}
