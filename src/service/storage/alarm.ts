/** An alarm that has not rung this long after its time is taken for lost. */
const LOST_AFTER_MS = 30_000;

/** Setting an alarm is billed as a row, so it is only ever brought forward. */
export class Alarm {
  /** When it is known to ring at the latest. */
  at = Number.POSITIVE_INFINITY;

  constructor(private readonly storage: DurableObjectStorage) {}

  ringBy(time: number): void {
    const lost = this.at < Date.now() - LOST_AFTER_MS;
    if (time === Number.POSITIVE_INFINITY || (time >= this.at && !lost)) return;
    this.at = Math.max(Math.min(time, this.at), Date.now());
    // Not awaited: it is then stored together with the commit before it.
    void this.storage.setAlarm(this.at);
  }

  /** The runtime keeps alarms in a file of its own. If that was lost, only another time gets through. */
  renew(): void {
    if (this.at === Number.POSITIVE_INFINITY) return;
    this.rang();
    this.ringBy(Date.now());
  }

  rang(): void {
    this.at = Number.POSITIVE_INFINITY;
  }
}
