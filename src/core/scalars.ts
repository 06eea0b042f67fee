// What a stored number or name may be. A backup's checksum catches damage; these catch what a
// ledger could not live with.

import * as z from "zod";
import { isObject, jsonOrNothing } from "./json";
import { LIMITS } from "./limits";
import { LAST_PORT } from "./ports/claim";
import { claimSchema } from "./values";

export const count = z
  .int()
  .min(0)
  .max(2 ** 40);
export const time = z.int().min(-8e15).max(8e15);
export const port = z.int().min(1).max(LAST_PORT);
export const range = z.object({ first: port, last: port });
export const claim = claimSchema.extend({ hostPort: port, count: port });
export const claims = z.array(claim).max(LIMITS.claimsPerPod);
export const amounts = z.record(z.string(), z.string().regex(/^\d{1,210}$/));
export const name = z.string().regex(/^[!-~]{1,400}$/);
export const uid = z.string().min(1);
export const shard = z.int().min(0).max(15);
export const versionId = z.string().regex(/^[\da-f]{10}$/);

export const jsonObject = z
  .string()
  .refine((text) => isObject(jsonOrNothing(text)), "must be a JSON object, as text");
