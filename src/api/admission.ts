// The options and the answer that every admitting route shares.

import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { DEFAULT_SOURCE } from "../core/pod/origin";
import { toDecision } from "../core/pod/result";
import type { Decision } from "../core/values";
import { decisionSchema } from "../core/values";
import { type Manifests, type ReadOptions, readManifests } from "../manifest/read";
import type { Admitted } from "../objects/ledger/pod-requests";
import { logRefusals } from "../objects/log";
import { readDocuments } from "./body";
import { errors, json, manifestOptions, option, ttlOption } from "./shared";

const LONGEST_RETRY_SECONDS = 60;

export const sourceName = z
  .string()
  .regex(
    /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/,
    "must be up to 63 letters, digits, and inner dots, hyphens or underscores",
  );

export const admitOptions = {
  dryRun: z
    .enum(["true", "All", "false"], "must be true, All or false")
    .transform((value) => value !== "false")
    .optional(),
  atomic: option.flag,
  replace: option.flag,
  adopt: option.flag,
  onReject: z.enum(["fail", "unassign", "wait"], "must be fail, unassign or wait").default("fail"),
  source: sourceName.default(DEFAULT_SOURCE),
  ttlSeconds: ttlOption,
  ...manifestOptions,
};

export function neverAtomicAndWaiting(
  options: { atomic?: boolean; onReject: string },
  context: z.RefinementCtx,
): void {
  if (!options.atomic || options.onReject !== "wait") return;
  context.addIssue({
    code: "custom",
    path: ["atomic"],
    message: "cannot be combined with onReject=wait",
  });
}

export const decisions = {
  200: json("Nothing changed", decisionSchema),
  201: json("Admitted", decisionSchema),
  202: json("Some pods wait", decisionSchema),
  409: json("Some pods were refused", decisionSchema),
  ...errors,
};

export async function readBody(
  request: Request,
  options: ReadOptions & { profile?: string[] },
): Promise<Manifests> {
  return readManifests(
    [{ documents: await readDocuments(request), compose: { profiles: options.profile } }],
    options,
  );
}

/** Also sets `Retry-After`, which doubles while one owner keeps running into the same refusal. */
export function answerTo(
  c: Context,
  admitted: Admitted,
  warnings: string[],
): [Decision, 200 | 201 | 202 | 409] {
  const { results, changed, recorded, repeats } = admitted;
  const decision = toDecision(results, warnings);
  if (results.some(({ state }) => state === "Refused")) {
    if (recorded) logRefusals(results);
    if (repeats > 1)
      c.header("Retry-After", `${Math.min(2 ** (repeats - 2), LONGEST_RETRY_SECONDS)}`);
    return [decision, 409];
  }
  if (!decision.admitted) return [decision, 202];
  return [decision, changed ? 201 : 200];
}
