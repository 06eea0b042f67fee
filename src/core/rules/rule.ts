import type { Footprint, Occupancy } from "../occupancy";
import type { Owner } from "../pod/holder";
import type { Demand } from "../pod/schema";
import type { Floors } from "../ports/pick";
import type { PortIndex } from "../ports/port-index";
import type { Claim, Conflict } from "../values";

/** A pod, and the terms on which it is judged. */
export interface Candidate {
  demand: Demand;
  /** Bounds the conflicts listed, and the search for a packing of its picks. */
  effort: number;
  /** Set where a scheduler would decide; posted straight to a node, a pod passes cordons. */
  scheduled?: boolean;
  /** What it would add to the ledger. Absent where nothing new is stored. */
  footprint?: Footprint;
  /** Holders that it may overlap. */
  mayOverlap?: (owner: Owner) => boolean;
  /** The fixed ports of its whole request, which picks and suggestions stay clear of. */
  asked?: PortIndex<unknown>;
  /** What earlier picks of the request have found out. */
  floors?: Floors;
  /** The only holders that it can meet, where that is not all of them. */
  rivals?: readonly PortIndex<Owner>[];
  /** The numbers that its predecessor had for picks that are unchanged. */
  inherited?: Claim[];
}

export interface Objection {
  reason: string;
  message: string;
  conflicts?: Conflict[];
  /** No change to the node would help, so queueing would not either. */
  final?: boolean;
  /** It is told, and refuses nothing: the pod runs already. */
  tolerated?: boolean;
}

export type Rule = (pod: Candidate, on: Occupancy) => Objection[];
