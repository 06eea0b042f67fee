import { Map as PersistentMap } from "immutable";
import { spend } from "../budget";
import type { Claim, Protocol } from "../values";
import { isWildcard, LAST_PORT, mergeClaims, type PortRange } from "./claim";
import { find, firstGap, type Interval, type IntervalTree, insert, remove } from "./interval-tree";

/** Well above the claims of any one owner. */
const IDS_PER_SERIAL = 8192;
const SEARCH_STEPS = 5;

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
    spend(SEARCH_STEPS);
    const found: IndexedClaim<Owner>[] = [];
    for (const lane of this.lanesMeeting(claim.protocol, claim.hostIP)) {
      if (found.length >= most) break;
      find(lane, claim.hostPort, claim.hostPort + claim.count - 1, (entry) => {
        spend(2);
        return counts(entry.owner) && found.push(entry) >= most;
      });
    }
    return found;
  }

  /** Whether an entry that passes `counts` has the port on all of the claim's addresses. */
  covers({ protocol, hostIP, hostPort }: Claim, counts: (owner: Owner) => boolean): boolean {
    return [`${protocol} *`, `${protocol} ${hostIP}`].some((name) =>
      find(this.lanes.get(name), hostPort, hostPort, ({ owner }) => {
        spend(2);
        return counts(owner);
      }),
    );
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
    if (claims.length === 0) return this;
    const lanes = this.lanes.asMutable();
    claims.forEach((claim, position) => {
      const { protocol, hostIP, hostPort, count } = claim;
      const id = serial * IDS_PER_SERIAL + position;
      const entry = { first: hostPort, last: hostPort + count - 1, id, claim, owner };
      const name = `${protocol} ${isWildcard(hostIP) ? "*" : hostIP}`;
      const [all, own] = [lanes.get(protocol), lanes.get(name)];
      const changed = apply(all, entry);
      // While a protocol's claims all have one address, its two lanes are one tree.
      const lane = own === all ? changed : apply(own, entry);
      if (changed) lanes.set(protocol, changed);
      else lanes.delete(protocol);
      if (lane) lanes.set(name, lane);
      else lanes.delete(name);
    });
    return new PortIndex(lanes.asImmutable());
  }
}

export interface Block {
  protocols: readonly Protocol[];
  hostIP: string;
  count: number;
}

/** An index that only tells which ports are among `claims`. */
export function portSet(claims: readonly Claim[]): PortIndex<null> {
  return new PortIndex<null>().with(0, mergeClaims(claims), null);
}

/**
 * The runs of `range` in which `block` fits beside all of `taken`, lowest first. Within one lane a
 * gap is found at once, but lanes whose gaps alternate take a hop for each, up to `mostHops`.
 */
export function* freeRuns(
  taken: readonly PortIndex<unknown>[],
  block: Block,
  range: PortRange,
  mostHops = Number.POSITIVE_INFINITY,
): Generator<PortRange, undefined> {
  const lanes = taken
    .flatMap((index) =>
      block.protocols.flatMap((protocol) => index.lanesMeeting(protocol, block.hostIP)),
    )
    .filter(Boolean);
  let first = range.first;
  for (let hops = 0; first + block.count - 1 <= range.last && hops < mostHops; hops++) {
    spend(1 + SEARCH_STEPS * lanes.length);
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
