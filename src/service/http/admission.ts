// The options and the answers that the admitting routes share.

import { z } from "@hono/zod-openapi";
import { traceDryRun } from "../../check/lines";
import { badRequest } from "../../core/errors";
import type { AdmitOptions } from "../../core/ledger/intent";
import type { Document } from "../../core/location";
import type { Listener } from "../../core/pod/holder";
import { DEFAULT_SOURCE } from "../../core/pod/origin";
import { keyOf, type PodName } from "../../core/pod/record";
import { toDecision } from "../../core/pod/result";
import { type Decision, decisionSchema } from "../../core/values";
import {
  type Manifests,
  type ReadOptions,
  readManifests,
  unjudgedIn,
  warningsOf,
} from "../../manifest/read";
import type { Admitted } from "../ledger/writes";
import { logRefusals } from "../log";
import { submittedBy } from "./confinement";
import { manifestOptions, option, sourceName, ttlOption } from "./options";
import type { Call } from "./route";

export const creationOptions = {
  dryRun: z
    .enum(["true", "All", "false"], "must be true, All or false")
    .transform((value) => value !== "false")
    .optional()
    .describe("Decide, and store nothing"),
  assumeConfig: option.flag.describe(
    "In a dry run, judge as if all ConfigMaps and Secrets were there",
  ),
  ttlSeconds: ttlOption,
  ...manifestOptions,
};

export const assumeNodes = option.flag.describe(
  "In a dry run, judge as if the Nodes in the body were set",
);

export const admitOptions = {
  ...creationOptions,
  assumeNodes,
  atomic: option.flag.describe("All pods or none"),
  replace: option.flag.describe("Changed pods take over from their namesakes"),
  adopt: option.flag.describe("They run there already, so listeners on their ports are their own"),
  onReject: z
    .enum(["fail", "unassign", "wait"], "must be fail, unassign or wait")
    .default("fail")
    .describe("Whether a pod that does not fit is Failed, handed back as Pending, or queued"),
  source: sourceName.default(DEFAULT_SOURCE).describe("Who owns the pods"),
};

export function goTogether(
  options: { atomic?: boolean; onReject?: string; assumeNodes?: boolean; dryRun?: boolean },
  context: z.RefinementCtx,
): void {
  const refuse = (name: string, message: string): void =>
    context.addIssue({ code: "custom", path: [name], message });
  if (options.atomic && options.onReject === "wait")
    refuse("atomic", "cannot be combined with onReject=wait");
  if (options.assumeNodes && !options.dryRun) refuse("assumeNodes", "needs dryRun=true");
}

export const DECISIONS = {
  200: ["Nothing changed", decisionSchema],
  201: ["Admitted", decisionSchema],
  202: ["Some pods wait", decisionSchema],
  409: ["Some pods were refused", decisionSchema],
} as const;

export function readBody(
  documents: Document[],
  options: ReadOptions & { profile?: string[] },
): Manifests {
  return readManifests([{ documents, compose: { profiles: options.profile } }], options);
}

/** A token's own namespace is the one for documents that name none. */
export function readBodyOf({
  body,
  query,
  identity,
}: Call<unknown, Parameters<typeof readBody>[1], Document[]>): Manifests {
  return readBody(body, { ...query, namespace: query.namespace ?? identity.namespace });
}

export async function admitTo(
  call: Call,
  node: string,
  manifests: Manifests,
  options: AdmitOptions & { assumeConfig?: boolean },
  listeners?: Listener[],
): Promise<[200 | 201 | 202 | 409, Decision]> {
  const pods = await submittedBy(call, manifests.templates, options);
  const settings = manifests.nodes.find(({ name }) => name === node);
  const admitted = await call.writes(node).admit(pods, options, { settings, listeners });
  const [code, decision] = answerTo(call, admitted, warningsOf(manifests));
  if (!options.dryRun) return [code, decision];
  traceDryRun(manifests.templates, decision.results);
  return [code, { ...decision, unjudged: unjudgedIn(manifests) }];
}

const LONGEST_RETRY_SECONDS = 60;

/** Also sets `Retry-After`, which doubles while one owner keeps running into the same refusal. */
export function answerTo(
  { setHeader }: Call,
  { results, changed, recorded, repeats, warnings: ofNode }: Admitted,
  warnings: string[],
): [200 | 201 | 202 | 409, Decision] {
  const decision = toDecision(results, [...warnings, ...ofNode]);
  if (results.some(({ state }) => state === "Refused")) {
    if (recorded) logRefusals(results);
    if (repeats > 1)
      setHeader("Retry-After", `${Math.min(2 ** (repeats - 2), LONGEST_RETRY_SECONDS)}`);
    return [409, decision];
  }
  return [decision.admitted ? (changed ? 201 : 200) : 202, decision];
}

/** A body without a name is about what the URL names. */
export function requireSameName(
  inBody: { namespace?: string | null; name?: string | null } | null | undefined,
  inUrl: PodName,
  what = "pod",
): void {
  const named = keyOf({
    namespace: inBody?.namespace || inUrl.namespace,
    name: inBody?.name || inUrl.name,
  });
  if (named === keyOf(inUrl)) return;
  throw badRequest(`the body is about ${what} ${named}, but the URL names ${keyOf(inUrl)}`);
}
