import type { Location } from "../core/location";

export interface ReadContext {
  /** For documents that name none. */
  namespace: string;
  /** Whether a running pod's status counts, as it does in a check. */
  facts: boolean;
  /** About the input as a whole. With `unread`, some ports may have gone unchecked. */
  warn(where: Location, message: string, kind?: "unread"): void;
}
