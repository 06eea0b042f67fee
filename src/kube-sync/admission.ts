// The webhook inside the cluster. It calls the service only for a pod that wants host ports.

import type { Client } from "../client/client";
import { causeOf } from "../client/errors";
import { sleep } from "../client/time";
import { StatusError } from "../core/errors";
import { objectAt } from "../core/json";
import { Location } from "../core/location";
import type { Result } from "../core/values";
import { reasonOf } from "../host/errors";
import {
  asAudit,
  type Binding,
  type ReviewRequest,
  type Ruling,
  refusalOf,
  refusalOfChange,
  refusalOfEdit,
  reviewSchema,
  subjectOf,
  toAnswer,
  warningsOn,
} from "../manifest/kubernetes/admission-review";
import { getsNone, picksIn } from "../manifest/kubernetes/annotated-ports";
import { inNamespace, type KubeApi } from "./kube-api";
import { mutate } from "./picking/mutation";
import { type Operation, patchBetween, stillSteered } from "./picking/patch";
import { Picker } from "./picking/picker";
import { clash } from "./picking/sites";
import { type KubePod, portsOf, trim } from "./pods";
import type { Reporter } from "./reporter";

export interface AdmissionFlags {
  audit?: boolean;
  failOpen?: boolean;
}

export type Outcome = "allowed" | "refused" | "unavailable";

interface Verdict extends Ruling {
  patch?: Operation[];
  /** The refusal is about a pick, and so stands in an audit too. */
  isFirm?: boolean;
  isUnavailable?: boolean;
}

/** Both together stay within the webhook's 10 s, so that the caller is told why it waits. */
const LOOKUP_MS = 3_000;
const SERVICE_MS = 4_000;
const WATCH_MS = 20;
/** Only `system-cluster-critical` and `system-node-critical` have as much. */
const CRITICAL_PRIORITY = 2_000_000_000;

export class Admission {
  private readonly picker: Picker;

  constructor(
    private readonly reporter: Reporter,
    private readonly api: KubeApi,
    private readonly client: Client,
    private readonly flags: AdmissionFlags,
  ) {
    this.picker = new Picker(reporter.nodes, reporter.cache, client);
  }

  async review(mutating: boolean, value: unknown): Promise<{ answer: object; outcome: Outcome }> {
    const where = Location.of(value);
    const { request } = where.parse(reviewSchema, value);
    const { pod, binding } = subjectOf(request, where.at("request", "object"));
    let verdict: Verdict;
    if (mutating) verdict = pod ? await this.onMutation(request) : onUpdate(request);
    else if (binding) verdict = await this.onBinding(request, binding);
    else if (pod) verdict = await this.onCreation(request, pod as KubePod);
    else verdict = { refusal: refusalOfEdit(request), isFirm: true };

    const { refusal, patch = [], isFirm, isUnavailable } = verdict;
    const outcome = isUnavailable ? "unavailable" : refusal ? "refused" : "allowed";
    const ruling = {
      refusal,
      warnings: [...warningsOn(request, true), ...(verdict.warnings ?? [])],
    };
    const answer = toAnswer(request, this.flags.audit && !isFirm ? asAudit(ruling) : ruling);
    if (patch.length === 0) return { answer, outcome };
    const encoded = Buffer.from(JSON.stringify(patch)).toString("base64");
    const response = { ...answer.response, patchType: "JSONPatch", patch: encoded };
    return { answer: { ...answer, response }, outcome };
  }

  private onMutation(request: ReviewRequest): Promise<Verdict> {
    const { picker, reporter, flags } = this;
    const written: KubePod = objectAt(request.object);
    return mutate({ picker, reporter, audit: flags.audit }, request, written).catch((error) => {
      if (!asksForPicks(written)) return {};
      if (!(error instanceof StatusError)) return this.unavailable(error, written);
      const { code, reason, message } = error.toStatus();
      return { refusal: { code, reason, message }, isFirm: true };
    });
  }

  private onCreation(request: ReviewRequest, written: KubePod): Promise<Verdict> {
    const uid = written.metadata?.uid || request.uid;
    return this.validate(request, trim({ ...written, metadata: { ...written.metadata, uid } }));
  }

  private async onBinding(request: ReviewRequest, binding: Binding): Promise<Verdict> {
    const { cache } = this.reporter;
    let known: KubePod | undefined;
    try {
      known = cache.get(binding.uid) ?? (await this.lookUp(binding));
    } catch (error) {
      return this.unavailable(error, {});
    }
    // The API server refuses a binding of a pod that is missing, another, or bound already.
    if (!known || known.spec?.nodeName) return {};
    const { annotations = {} } = known.metadata ?? {};
    const refusal = refusalOfChange(annotations, { ...annotations, ...binding.annotations });
    if (refusal) return { refusal, isFirm: true };
    const pod = trim({ ...known, spec: { ...known.spec, nodeName: binding.node } });
    const verdict = await this.validate(request, pod);
    if (!request.dryRun && (verdict.isUnavailable || !verdict.refusal)) cache.noteLease(pod);
    return verdict;
  }

  /** The scheduler may have heard of the pod before this replica has. */
  private async lookUp({ namespace, name, uid }: Binding): Promise<KubePod | undefined> {
    // Its watch is nearly always quicker than a call.
    for (let waited = 0; uid && waited < WATCH_MS; waited++) {
      await sleep(1);
      const heard = this.reporter.cache.get(uid);
      if (heard) return heard;
    }
    const pod = await this.api.find<KubePod>(
      inNamespace(namespace, "pods"),
      name,
      AbortSignal.timeout(LOOKUP_MS),
    );
    return pod && (!uid || pod.metadata?.uid === uid) ? trim(pod) : undefined;
  }

  private async validate(request: ReviewRequest, pod: KubePod): Promise<Verdict> {
    const {
      claims,
      picks: [unpicked],
    } = portsOf(pod);
    if (unpicked) {
      const message = getsNone(
        unpicked,
        "the mutating webhook did not pick one when the pod was created; create it again",
      );
      return { refusal: { code: 422, reason: "Invalid", message }, isFirm: true };
    }
    const picked = claims.filter(({ dynamic }) => dynamic);
    const isExempt = (pod.spec?.priority ?? 0) >= CRITICAL_PRIORITY && picked.length === 0;
    if (!pod.spec?.nodeName || claims.length === 0 || isExempt) return {};
    let result: Result | undefined;
    try {
      result = await this.guard(pod, pod.spec.nodeName, request.dryRun === true);
    } catch (error) {
      return this.unavailable(error, pod);
    }
    const isFirm = clash(picked, result?.conflicts ?? []);
    if (this.flags.audit && !isFirm && !request.dryRun && result && !result.admitted)
      this.reporter.events.raise(
        pod,
        `${result.reason}`,
        `audit: would have refused this pod: ${result.message}`,
      );
    return { refusal: refusalOf(result), isFirm };
  }

  private async guard(pod: KubePod, node: string, dryRun: boolean): Promise<Result | undefined> {
    const { reporter, client, flags } = this;
    const signal = AbortSignal.timeout(SERVICE_MS);
    // A report would be a write, which a dry run causes only where one is due anyway.
    const ifReported = !dryRun || reporter.nodes.isRuled(node);
    const ask = async (): Promise<Result | undefined> =>
      (await client.guard(pod, { dryRun, audit: flags.audit, ifReported, signal })).results[0];
    return ask()
      .catch(async (error) => {
        if (causeOf(error) !== "NodeUnreported") throw error;
        await reporter.reportNow(node, signal);
        return ask();
      })
      .catch((error) => {
        throw signal.aborted ? new Error("the service did not answer in time") : error;
      });
  }

  private unavailable(error: unknown, pod: KubePod): Verdict {
    const why = `Portledger cannot judge this pod's host ports now: ${reasonOf(error).slice(0, 300)}`;
    const isFirm = asksForPicks(pod);
    if (this.flags.failOpen && !isFirm)
      return { warnings: [`${why}; it goes ahead unguarded`], isUnavailable: true };
    const message = `${why}; pods that want host ports wait until it can`;
    return {
      refusal: { code: 503, reason: "ServiceUnavailable", message },
      isFirm,
      isUnavailable: true,
    };
  }
}

function onUpdate({ operation, resource, object, oldObject }: ReviewRequest): Verdict {
  if (operation !== "UPDATE" || resource.resource !== "pods") return {};
  const after: KubePod = objectAt(object);
  return { patch: patchBetween(after, stillSteered(objectAt(oldObject), after)) };
}

function asksForPicks({ metadata }: KubePod): boolean {
  return picksIn(metadata?.annotations ?? {}).length > 0;
}
