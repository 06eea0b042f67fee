export interface ReadContext {
  /** For documents that name none. */
  namespace: string;
  /** Whether a running pod's status counts, as it does in a check. */
  facts: boolean;
  /** About the input as a whole. */
  warnings: string[];
}
