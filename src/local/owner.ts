// Whose a claim is, as `compose` and `run` write it into the claim.

import { ifPossible } from "../host/errors";
import type { ProcessId } from "../host/processes";
import type { StoredPod } from "../protocol/schemas";

export const OWNER_ANNOTATION = "portledger/checkout";

export interface Owner {
  folder: string;
  /** For as long as it lives, the claim is in use. */
  process?: ProcessId;
  /** Of `run`: the first words of its command. */
  command?: string;
  project?: string;
  service?: string;
  /** The socket of the engine that has its containers, or its address if that is another machine. */
  engine?: string;
  /** Its containers were to be started, so one that was only created has failed. */
  starts?: boolean;
}

export function ownerOf({ metadata }: StoredPod): Owner | undefined {
  const owner = ifPossible((): Owner => JSON.parse(`${metadata.annotations?.[OWNER_ANNOTATION]}`));
  return typeof owner?.folder === "string" ? owner : undefined;
}
