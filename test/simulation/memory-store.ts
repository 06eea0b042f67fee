// The store interface on maps. What goes in passes through JSON, as it does on its way to SQL.
import { displaces } from "../../src/core/pod/origin";
import { isLive, keyOf } from "../../src/core/pod/record";

export const copy = (value) => JSON.parse(JSON.stringify(value));

export class MemoryStore {
  /** By serial. */
  rows = new Map();
  outbox = new Map();
  released = new Set();
  #saved;

  #records = () => Array.from(this.rows.values(), ({ record }) => record);
  #past = () => this.#records().filter((pod) => !isLive(pod));
  live = () => this.#records().filter(isLive);
  past = (name) => this.#past().filter((pod) => keyOf(pod) === keyOf(name));
  pastOfSource = (source) => this.#past().filter((pod) => pod.source === source);
  row = (record) => ({ ...this.rows.get(record.serial), record });
  pods = this;
  events = { releasedUids: () => this.released };
  page = () => ({ items: [...this.rows.values()] });
  horizon = () => 0;
  load = () => this.#saved && { ...copy(this.#saved), pods: this.live() };

  /** As it is now, whatever is committed later. */
  clone() {
    const other = new MemoryStore();
    other.#saved = this.#saved;
    const { rows, outbox, released } = this;
    return Object.assign(other, {
      rows: new Map(rows),
      outbox: new Map(outbox),
      released: new Set(released),
    });
  }

  commit(_, { revision, node, stated, host, meta, occupancy }, changes) {
    for (const { kind, before, after, body, release, event } of changes) {
      if (/^(Released|LeaseExpired|Succeeded|Failed)$/.test(event?.reason))
        this.released.add(event.involvedObject.uid);
      if (kind === "release") this.outbox.set(keyOfRelease(release), release);
      if (kind === "podRemoved") this.rows.delete(before.serial);
      if (kind !== "pod") continue;
      if (before ? isLive(before) && !isLive(after) : !after.reported)
        for (const past of this.past(after))
          if (displaces(after, past)) this.rows.delete(past.serial);
      this.rows.set(
        after.serial,
        copy({ status: null, ...this.rows.get(after.serial), ...body, record: after }),
      );
    }
    this.#saved = { state: { revision, node, stated, host, meta }, releases: occupancy.releases };
    return changes.flatMap(({ event }) => event ?? []);
  }

  pendingRelease = (pod) => this.pending(pod)[0];

  pending(which) {
    return typeof which === "number"
      ? [...this.outbox.values()]
      : [this.outbox.get(keyOfRelease(which)) ?? []].flat();
  }

  acknowledge(releases) {
    for (const release of releases) this.outbox.delete(keyOfRelease(release));
  }
}

const keyOfRelease = ({ uid, attempt }) => `${uid} ${attempt.number}`;
