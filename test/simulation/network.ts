/** A seeded clock, dice and network. Nothing here reads real time or real randomness. */
export class Network {
  now = Date.UTC(2030, 0, 1);
  faulty = true;
  queue = [];
  counts = {};
  /** Thrown inside a simulated process; the run ends with it. */
  failure;
  #uids = 0;

  constructor(private state: number) {}

  /** mulberry32 */
  random = () => {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), 1 | this.state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };

  newUid = () => `${`${++this.#uids}`.padStart(8, "0")}-0000-4000-8000-000000000000`;
  below = (count) => Math.floor(this.random() * count);
  oneOf = (items) => items[this.below(items.length)];
  chance = (share) => this.random() < share;
  fault = (share) => this.faulty && this.chance(share);

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  /** Request and answer each travel by themselves, and may be lost, late or repeated. */
  call(handle) {
    return new Promise((resolve, reject) => {
      const giveUp = () => this.queue.push(() => reject(new Lost()));
      const deliver = () =>
        new Promise((run) => run(handle())).then(
          (answer) => (this.fault(0.04) ? giveUp() : this.queue.push(() => resolve(answer))),
          (error) => {
            this.expected(error);
            this.queue.push(() => reject(error));
          },
        );
      if (this.fault(0.08)) giveUp();
      if (this.fault(0.03)) return giveUp();
      this.queue.push(deliver);
      if (this.fault(0.04)) this.queue.push(deliver);
    });
  }

  /** Lost messages and Status errors are part of life; anything else is a bug. */
  expected = (error) => {
    if (!(error instanceof Lost || "reason" in error)) this.failure ??= error;
  };

  /** Mostly the newer messages, so that a few get very late. */
  deliverOne() {
    const recent = Math.min(this.queue.length, this.fault(0.8) ? 4 : this.queue.length);
    this.queue.splice(this.queue.length - 1 - this.below(recent), 1)[0]?.();
  }
}

export class Lost extends Error {}
