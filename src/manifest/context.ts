import type { Location } from "../core/location";

/** Something to say of the input as a whole. */
export interface Remark {
  where: Location;
  message: string;
  /** What went unchecked, as a noun to count: `HelmRelease`. */
  unread?: string;
  /** Left out by the user's own choice, so it is no warning. */
  isNote?: boolean;
  /** Remarks on one topic are told in one line, which lists their `label`s. */
  topic?: string;
  label?: string;
}

export interface ReadContext {
  /** For documents that name none. */
  namespace: string;
  /** Whether a running pod's status counts, as it does in a check. */
  facts: boolean;
  warn(where: Location, message: string, more?: Omit<Remark, "where" | "message">): void;
}

const MOST_WARNINGS = 200;

export function describeRemark({ where, message }: Remark): string {
  return `${where.describe(false)}: ${message}`;
}

export function warningsIn(remarks: readonly Remark[]): string[] {
  const warnings = remarks.filter(({ isNote }) => !isNote);
  const more = warnings.splice(MOST_WARNINGS).length;
  return [...warnings.map(describeRemark), ...(more > 0 ? [`and ${more} more warnings`] : [])];
}
