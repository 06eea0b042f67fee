// Whose a claim is, as `compose` and `run` write it into the claim.

import * as z from "zod";
import { ifPossible } from "../host/errors";
import type { StoredPod } from "../protocol/schemas";

export const OWNER_ANNOTATION = "portledger/checkout";

const ownerSchema = z.object({
  folder: z.string(),
  /** For as long as it lives, the claim is in use. */
  process: z.object({ space: z.string(), pid: z.int().min(1), started: z.string() }).optional(),
  /** Of `run`: the first words of its command. */
  command: z.string().optional(),
  project: z.string().optional(),
  service: z.string().optional(),
  /** The socket of the engine that has its containers, or its address if that is another machine. */
  engine: z.string().optional(),
  /** Its containers were to be started, so one that was only created has failed. */
  starts: z.boolean().optional(),
});
export type Owner = z.output<typeof ownerSchema>;

export function ownerOf({ metadata }: StoredPod): Owner | undefined {
  const written = metadata.annotations?.[OWNER_ANNOTATION];
  return written ? ifPossible(() => ownerSchema.parse(JSON.parse(`${written}`))) : undefined;
}
