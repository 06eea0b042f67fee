// What a check has read, and what it could not.

import { type FileLine, StatusError } from "../../core/errors";
import { Location } from "../../core/location";
import { UsageError } from "../../host/errors";
import type { ReadContext, Remark } from "../../manifest/context";
import { type Manifests, readManifests, type Source } from "../../manifest/read";

export class Tally implements ReadContext {
  readonly facts = true;
  readonly remarks: Remark[] = [];
  /** One for each broken file. */
  readonly faults: StatusError[] = [];
  /** A noun for each unit that is judged: `Helm chart`. */
  readonly judged: string[] = [];
  readonly skipped: Manifests["skipped"] = [];
  readonly skippedKinds = new Set<string>();

  constructor(readonly namespace = "default") {}

  warn(where: Location, message: string, more?: Partial<Remark>): void {
    this.remarks.push({ ...more, where, message });
  }

  warnOfFile(file: string, message: string, more: Partial<Remark>): void {
    this.warn(Location.of(null, file), message, more);
  }

  /** Says nothing of it until it is kept. */
  read(source: Source): Manifests {
    return readManifests([source], { namespace: this.namespace, facts: true, allowEmpty: true });
  }

  add(other: Tally): void {
    this.keep(other);
    this.faults.push(...other.faults);
    this.judged.push(...other.judged);
  }

  keep({ remarks, skipped, skippedKinds }: Manifests | Tally): void {
    for (const remark of remarks) this.remarks.push(remark);
    for (const each of skipped) this.skipped.push(each);
    for (const kind of skippedKinds) this.skippedKinds.add(kind);
  }

  fail(error: unknown, at: FileLine = {}): void {
    this.faults.push(asFault(error, at));
  }
}

/** Anything else is a fault of ours, and is thrown on. */
export function asFault(error: unknown, at: FileLine = {}): StatusError {
  if (error instanceof StatusError) return error;
  if (error instanceof UsageError) return new StatusError("BadRequest", error.message, [], at);
  throw error;
}
