import { StatusError, unavailable } from "../../core/errors";
import { LIMITS } from "../../core/limits";

// In a cluster, an object may move to another instance between a write and its answer. So it stores
// the answer with the write, under the id of the call, and a repeat of that call gets the same again.

/** Well past the last retry, and the 30 s by which the instances' clocks may differ. */
const KEPT_MS = 60_000;

/** It sorts by time. */
export function newIdempotencyKey(): string {
  return `${Date.now()} ${crypto.randomUUID()}`;
}

export class IdempotencyStore {
  constructor(private readonly storage: DurableObjectStorage) {}

  /** `hasWritten` spares the row where `work` has changed nothing. Without an id, it just runs. */
  once<T>(id: string | undefined, work: () => T, hasWritten = (): boolean => true): T {
    if (id === undefined) return work();
    const { kv } = this.storage;
    const earlier = kv.get<{ value?: T }>(id);
    if (earlier && "value" in earlier) return earlier.value as T;
    if (earlier)
      throw unavailable("the request was interrupted, and may or may not have taken effect");
    const value = work();
    if (!(value instanceof Promise)) return hasWritten() ? this.keep(id, value) : value;
    // It commits in several steps, and a repeat must not take the first for someone else's.
    kv.put(id, {});
    return value.then(
      (answer) => this.keep(id, answer),
      (error) => {
        if (error instanceof StatusError && error.reason !== "ServiceUnavailable") kv.delete(id);
        throw error;
      },
    ) as T;
  }

  hasRecent(): boolean {
    return [...this.storage.kv.list({ start: `${Date.now() - KEPT_MS}`, limit: 1 })].length > 0;
  }

  private keep<T>(id: string, value: T): T {
    const { kv } = this.storage;
    for (const [old] of [...kv.list({ end: `${Date.now() - KEPT_MS}`, limit: 4 })]) kv.delete(old);
    // Two bytes for a character at worst. Of a larger answer, only the fact is kept.
    kv.put(id, 2 * (JSON.stringify(value)?.length ?? 0) < LIMITS.rowBytes ? { value } : {});
    return value;
  }
}
