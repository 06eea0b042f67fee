import { Map as PersistentMap } from "immutable";
import type { Claim, Protocol } from "../values";
import { isWildcard, LAST_PORT, type PortRange } from "./claim";
import { find, firstGap, type Interval, type IntervalTree, insert, remove } from "./interval-tree";

/** Well above the claims of any one owner. */
const IDS_PER_SERIAL = 8192;

export interface IndexedClaim<Owner> extends Interval {
  claim: Claim;
  owner: Owner;
}

/**
 * Claims by port, persistent. Each is filed in two lanes: its protocol's, which wildcard claims
 * search, and its address's. So a search meets only claims that really conflict, however many
 * other addresses use the same port.
 */
export class PortIndex<Owner> {
  constructor(
    private readonly lanes = PersistentMap<string, IntervalTree<IndexedClaim<Owner>>>(),
  ) {}

  /** `serial` names this group of claims: unique in the index, and needed to take them out. */
  with(serial: number, claims: readonly Claim[], owner: Owner): PortIndex<Owner> {
    return this.change(serial, claims, owner, insert);
  }

  without(serial: number, claims: readonly Claim[], owner: Owner): PortIndex<Owner> {
    return this.change(serial, claims, owner, remove);
  }

  /** The entries that conflict with `claim` and pass `counts`, up to `most` of them. */
  conflicting(
    claim: Claim,
    most = Number.POSITIVE_INFINITY,
    counts: (owner: Owner) => boolean = () => true,
  ): IndexedClaim<Owner>[] {
    const found: IndexedClaim<Owner>[] = [];
    for (const lane of this.lanesMeeting(claim.protocol, claim.hostIP)) {
      if (found.length >= most) break;
      find(
        lane,
        claim.hostPort,
        claim.hostPort + claim.count - 1,
        (entry) => counts(entry.owner) && found.push(entry) >= most,
      );
    }
    return found;
  }

  lanesMeeting(protocol: Protocol, hostIP: string): IntervalTree<IndexedClaim<Owner>>[] {
    if (isWildcard(hostIP)) return [this.lanes.get(protocol)];
    return [this.lanes.get(`${protocol} *`), this.lanes.get(`${protocol} ${hostIP}`)];
  }

  private change(
    serial: number,
    claims: readonly Claim[],
    owner: Owner,
    apply: (
      lane: IntervalTree<IndexedClaim<Owner>>,
      entry: IndexedClaim<Owner>,
    ) => IntervalTree<IndexedClaim<Owner>>,
  ): PortIndex<Owner> {
    let lanes = this.lanes;
    claims.forEach((claim, position) => {
      const { protocol, hostIP, hostPort, count } = claim;
      const id = serial * IDS_PER_SERIAL + position;
      const entry = { first: hostPort, last: hostPort + count - 1, id, claim, owner };
      for (const name of [protocol, `${protocol} ${isWildcard(hostIP) ? "*" : hostIP}`]) {
        const lane = apply(lanes.get(name), entry);
        lanes = lane ? lanes.set(name, lane) : lanes.delete(name);
      }
    });
    return new PortIndex(lanes);
  }
}

export interface Block {
  protocols: readonly Protocol[];
  hostIP: string;
  count: number;
}

/** The runs of `range` in which `block` fits beside all of `taken`, lowest first. */
export function* freeRuns(
  taken: readonly PortIndex<unknown>[],
  block: Block,
  range: PortRange,
): Generator<PortRange, undefined> {
  const lanes = taken.flatMap((index) =>
    block.protocols.flatMap((protocol) => index.lanesMeeting(protocol, block.hostIP)),
  );
  let first = range.first;
  while (first + block.count - 1 <= range.last) {
    const agreed = lanes.reduce((from, lane) => firstGap(lane, from, block.count), first);
    if (agreed > first) {
      first = agreed;
      continue;
    }
    let last = range.last;
    for (const lane of lanes) {
      last = Math.min(last, (find(lane, first, last, () => true)?.first ?? LAST_PORT + 1) - 1);
    }
    yield { first, last };
    first = last + 1;
  }
}
