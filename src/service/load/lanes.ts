// The work that one isolate has in flight. Each class of it has a lane of its own, so a flood in one
// holds up another by no more than one lane's seats.
//
// The runtime looks at its sockets only when it has nothing else to do. So whatever leaves a queue
// first waits for a timer, and a renewal that has arrived meanwhile is read before it.

import { TIMINGS } from "../../core/timings";
import type { RouteName } from "../../protocol/routes";
import { Gate, type Seat } from "./gate";
import { shed } from "./shed";

export type LaneName = "leases" | "hosts" | "other" | "bulk";

const KiB = 1024;
const SEATS = 64;
const BODY_BYTES = 16 * KiB * KiB;
/** A request is bulk from so many bytes or pods on. */
const BULK = { bytes: 64 * KiB, pods: 200 };
const BYTES_PER_POD = BULK.bytes / BULK.pods;
const SEATS_PER_LIST = 8;

class Lane {
  readonly seats: Gate;
  readonly bodies = new Gate(BODY_BYTES, TIMINGS.body + 1_000);

  /** `queue` has how long a request may wait, for each length of the queue that it finds. */
  constructor(
    readonly name: LaneName,
    readonly bytesPerSeat: number,
    private readonly queue: readonly (readonly [under: number, patienceMs: number])[],
    tenureMs = 1_000,
  ) {
    this.seats = new Gate(SEATS, tenureMs);
  }

  get waiting(): number {
    return this.seats.waiting + this.bodies.waiting;
  }

  get patienceMs(): number {
    return this.queue.find(([under]) => this.waiting < under)?.[1] ?? 0;
  }
}

/** A short queue is a burst, and is served. Behind a long one, a refusal a second later slows a caller that never waits. */
const LANES = {
  leases: new Lane("leases", 4 * KiB, [[2_000, 3_000]]),
  hosts: new Lane("hosts", 16 * KiB, [[2_000, 5_000]]),
  other: new Lane("other", 4 * KiB, [
    [500, 3_000],
    [4_000, 1_000],
  ]),
  bulk: new Lane("bulk", 16 * KiB, [[12, 20_000]], 4_000),
};

const controller = new Gate(32, 1_000);

const OF_LEASES = /\/renew$|^DELETE .*\/pods\/|^GET \/v1\/(metrics|problems)$/;
const OF_HOSTS = /^PUT .*\/(reports\/\{reporter\}|status)$|\/(manifest|feed|agent)$/;
const LISTS = /^GET \/v1\/[a-z]+$/;

export interface Priority {
  lane: LaneName;
  leastSeats: number;
}

export function priorityOf(route: RouteName): Priority {
  const lane = OF_LEASES.test(route) ? "leases" : OF_HOSTS.test(route) ? "hosts" : "other";
  return { lane, leastSeats: LISTS.test(route) ? SEATS_PER_LIST : 1 };
}

/** One request's way through its lane. Until `start` has returned, it can be shed and has changed nothing. */
export class Passage {
  private lane: Lane;
  private readonly bodySeats: Seat[] = [];
  private seat: Seat | undefined;
  private bytes = 0;
  private waitedMs = 0;

  constructor(
    private readonly priority: Priority,
    private readonly flow: string,
    private readonly request: Request,
  ) {
    this.lane = LANES[priority.lane];
  }

  /** Before so many more bytes of its body are read. */
  async reserve(bytes: number): Promise<void> {
    this.bytes += bytes;
    if (this.lane === LANES.other && this.bytes > BULK.bytes) this.lane = LANES.bulk;
    this.bodySeats.push(await this.enter(this.lane.bodies, bytes));
  }

  /** Before its body is parsed. */
  async start(bytes = 0): Promise<void> {
    const { lane, priority } = this;
    const seats = Math.max(priority.leastSeats, Math.ceil(bytes / lane.bytesPerSeat));
    this.seat = await this.enter(lane.seats, seats);
    if (this.seat.wasQueued) await scheduler.wait(lane === LANES.bulk ? pauseMs(20, 200) : 1);
  }

  /** A few lines can stand for thousands of replicas. */
  async weigh(pods: number): Promise<void> {
    if (pods <= BULK.pods || this.lane === LANES.bulk) return;
    this.seat?.release();
    this.lane = LANES.bulk;
    await this.start(pods * BYTES_PER_POD);
  }

  end(): void {
    this.seat?.release();
    for (const seat of this.bodySeats) seat.release();
  }

  private async enter(gate: Gate, weight: number): Promise<Seat> {
    const { lane, flow, request } = this;
    // RFC 7240. Self-hosted, nothing else tells that a caller has left.
    const seconds = /\bwait=(\d+)/.exec(request.headers.get("Prefer") ?? "")?.[1];
    const callersMs = seconds ? 500 * Number(seconds) : Number.POSITIVE_INFINITY;
    const since = Date.now();
    const patienceMs = Math.min(lane.patienceMs, callersMs) - this.waitedMs;
    const seat = await gate.enter({ flow, weight, patienceMs });
    if (!seat) throw shed(lane.name, lane.waiting);
    if (seat.wasQueued) this.waitedMs += Date.now() - since;
    return seat;
  }
}

function pauseMs(whenQuiet: number, whenBusy: number): number {
  const { leases, hosts, other } = LANES;
  return leases.waiting + hosts.waiting + other.waiting > 0 ? whenBusy : whenQuiet;
}

/** The controller's calls go last, a few at a time. They are never shed. */
export async function inBackground<T>(flow: string, work: () => Promise<T>): Promise<T> {
  const seat = await controller.enter({ flow, weight: 1, patienceMs: Number.POSITIVE_INFINITY });
  try {
    await scheduler.wait(pauseMs(1, 250));
    return await work();
  } finally {
    seat?.release();
  }
}
