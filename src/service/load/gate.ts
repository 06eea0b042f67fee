// A bounded resource with a queue before it, after Kubernetes' API priority and fairness.

export interface Terms {
  /** Who asks. Flows take turns, and none gets more once it has half of the gate. */
  flow: string;
  /** More than the capacity takes all of it. */
  weight: number;
  patienceMs: number;
}

export interface Seat {
  wasQueued: boolean;
  release(): void;
}

interface Holder extends Omit<Terms, "patienceMs"> {
  since: number;
}

interface Waiter extends Holder {
  seat?: Seat;
  wake?: () => void;
}

/** How often a waiter looks whether a seat's tenure has run out. */
const LOOK_MS = 1_000;
/** Once a flow's oldest has waited this long, its newest goes first: that caller is surely still there. */
const STANDING_MS = 250;

export class Gate {
  /** Oldest first. */
  private readonly holders = new Set<Holder>();
  private readonly held = new Map<string, number>();
  /** In the order of their turns. */
  private readonly queues = new Map<string, Waiter[]>();
  private used = 0;
  waiting = 0;

  /** A seat is taken back after `tenureMs`: its holder waits for something that hangs, or was cancelled. */
  constructor(
    private readonly capacity: number,
    private readonly tenureMs: number,
  ) {}

  /** Undefined if the patience has run out first. */
  async enter({ flow, weight, patienceMs }: Terms): Promise<Seat | undefined> {
    const waiter: Waiter = { flow, weight: Math.min(weight, this.capacity), since: Date.now() };
    this.takeBack();
    if (this.waiting === 0 && this.isDue(flow) && this.fits(waiter))
      return this.seat(waiter, false);
    if (!this.queues.get(flow)?.push(waiter)) this.queues.set(flow, [waiter]);
    this.waiting++;
    this.admitNext();
    for (let left = patienceMs; !waiter.seat && left > 0; left -= LOOK_MS) {
      let timer: number | null = null;
      await new Promise<void>((wake) => {
        waiter.wake = wake;
        timer = setTimeout(wake, Math.min(left, LOOK_MS));
      });
      clearTimeout(timer);
      if (!waiter.seat) this.takeBack();
    }
    if (waiter.seat) return waiter.seat;
    this.dequeue(waiter);
    // It may have been what those behind it waited for.
    this.admitNext();
    return undefined;
  }

  private isDue(flow: string): boolean {
    return 2 * (this.held.get(flow) ?? 0) < this.capacity;
  }

  private fits({ weight }: Holder): boolean {
    return this.used + weight <= this.capacity;
  }

  /** None passes one whose turn it is, or a heavy one would never get in. */
  private admitNext(): void {
    for (const [flow, queue] of this.queues) {
      const [oldest] = queue;
      if (!oldest || !this.isDue(flow)) continue;
      const next = (Date.now() - oldest.since > STANDING_MS && queue.at(-1)) || oldest;
      if (!this.fits(next)) return;
      this.dequeue(next);
      // To the end of the turns, where this loop meets it again.
      if (this.queues.delete(flow)) this.queues.set(flow, queue);
      next.seat = this.seat(next, true);
      next.wake?.();
    }
  }

  private dequeue(waiter: Waiter): void {
    const queue = this.queues.get(waiter.flow) ?? [];
    queue.splice(queue.at(-1) === waiter ? -1 : queue.indexOf(waiter), 1);
    if (queue.length === 0) this.queues.delete(waiter.flow);
    this.waiting--;
  }

  private seat({ flow, weight }: Holder, wasQueued: boolean): Seat {
    const holder = { flow, weight, since: Date.now() };
    this.holders.add(holder);
    this.count(flow, weight);
    return { wasQueued, release: () => this.release(holder) };
  }

  private release(holder: Holder): void {
    if (!this.holders.delete(holder)) return;
    this.count(holder.flow, -holder.weight);
    this.admitNext();
  }

  /** A clock may go back. */
  private takeBack(): void {
    for (const holder of this.holders) {
      if (Math.abs(Date.now() - holder.since) < this.tenureMs) return;
      this.release(holder);
    }
  }

  private count(flow: string, weight: number): void {
    const held = (this.held.get(flow) ?? 0) + weight;
    this.used += weight;
    if (held > 0) this.held.set(flow, held);
    else this.held.delete(flow);
  }
}
