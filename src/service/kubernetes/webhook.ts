// The service's side of both webhooks. It judges ports alone, and allows whatever it has no business with.

import type { GuardTerms } from "../../core/ledger/guard";
import type { Location } from "../../core/location";
import { KUBERNETES } from "../../core/pod/origin";
import type { Result } from "../../core/values";
import {
  asAudit,
  type ReviewAnswer,
  refusalOf,
  refusalOfEdit,
  reviewSchema,
  subjectOf,
  toAnswer,
  warningsOn,
} from "../../manifest/kubernetes/admission-review";

import { nodeName } from "../../manifest/kubernetes/node";
import { inGroups, shardOfPod } from "../../placement/shards";
import type { PendingPod } from "../directory/tables";
import type { Env } from "../env";
import { logRefusals } from "../log";
import { pendingOf, writesOf } from "../rpc/stubs";
import { asSubmission, toPendingPod } from "./pending-pod";

export async function review(
  env: Env,
  value: unknown,
  where: Location,
  audit: boolean,
): Promise<ReviewAnswer> {
  const { request } = where.parse(reviewSchema, value);
  const { pod: written, binding } = subjectOf(request, where.at("request", "object"));
  const warnings = warningsOn(request, false);
  const pod = written && toPendingPod(written, request.uid);
  const node = binding?.node ?? written?.spec?.nodeName;
  const created = pod?.claims.length ? [pod] : [];
  const dryRun = request.dryRun === true;
  if (!node && !dryRun) await remember(env, created, false);
  const pods = binding ? await pendingOf(env, shardOfPod(binding)).recall(binding) : created;
  const result = await guardOn(env, node, pods, { dryRun, audit });
  const refusal = refusalOfEdit(request) ?? refusalOf(result);
  return toAnswer(request, audit ? asAudit({ refusal, warnings }) : { refusal, warnings });
}

/** Undefined if there is nothing to judge. */
export async function guardOn(
  env: Env,
  name: string | null | undefined,
  pods: readonly PendingPod[],
  terms: GuardTerms,
): Promise<Result | undefined> {
  // Kubernetes does not check a binding's node name; no kubelet can have such a name.
  const node = nodeName.safeParse(name).data;
  if (!node || pods.length === 0) return undefined;
  const result = await writesOf(env, { node, role: KUBERNETES }).guard(
    pods.map(asSubmission),
    terms,
  );
  if (result && !terms.dryRun && !terms.audit) logRefusals([result]);
  return result;
}

export async function remember(
  env: Env,
  pods: readonly PendingPod[],
  certain: boolean,
): Promise<void> {
  await inGroups(pods, shardOfPod, (shard, group) =>
    pendingOf(env, shard).remember(group, certain),
  );
}
