// The webhook inside the cluster. It calls the service only for a pod that wants host ports, and
// only once that pod's node is known.

import type { Client } from "../client/client";
import { digest } from "../core/digest";
import { objectAt } from "../core/json";
import { Location } from "../core/location";
import type { PortPick } from "../core/pod/schema";
import { timestamp } from "../core/text";
import type { Result } from "../core/values";
import { reasonOf } from "../host/errors";
import { log } from "../host/log";
import {
  type Binding,
  type ReviewRequest,
  type Ruling,
  refusalOf,
  reviewSchema,
  subjectOf,
  toAnswer,
  warningsOn,
} from "../manifest/kubernetes/admission-review";
import {
  type Annotated,
  getsNone,
  PICKED_ANNOTATION,
  PLACEHOLDER_ANNOTATION,
} from "../manifest/kubernetes/annotated-ports";
import { claimsOfExisting, existingPodSchema } from "../manifest/kubernetes/existing-pod";
import { inNamespace, type KubeApi } from "./kube-api";
import { type Operation, setAnnotations, setVariables } from "./patch";
import type { PodCache } from "./pod-cache";
import { annotated, type KubePod, trim, trimAsCreated, wantsPorts } from "./pods";

export interface AdmissionFlags {
  audit?: boolean;
  failOpen?: boolean;
}

export type Outcome = "allowed" | "refused" | "unavailable";

interface Mutation extends Ruling {
  patch?: Operation[];
}

/** Both together stay within the webhook's 10 s, so that the caller is told why it waits. */
const LOOKUP_MS = 3_000;
const SERVICE_MS = 4_000;

export class Admission {
  constructor(
    private readonly cache: PodCache,
    private readonly api: KubeApi,
    private readonly client: Client,
    private readonly flags: AdmissionFlags,
  ) {}

  async review(mutating: boolean, value: unknown): Promise<{ answer: object; outcome: Outcome }> {
    const where = Location.of(value);
    const { request } = where.parse(reviewSchema, value);
    const { pod: created, binding } = subjectOf(request, where.at("request", "object"));
    const warnings = warningsOn(request, true);
    let ruling: Mutation = {};
    let outcome: Outcome;
    try {
      if (binding) ruling = await this.onBinding(request, binding, mutating);
      else if (created) ruling = await this.onCreation(request, created as KubePod, mutating);
      outcome = ruling.refusal ? "refused" : "allowed";
    } catch (error) {
      const message = `Portledger cannot judge this pod's host ports now: ${reasonOf(error).slice(0, 300)}`;
      const waits = {
        code: 503,
        reason: "ServiceUnavailable",
        message: `${message}; pods that want host ports wait until it can`,
      };
      ruling = this.flags.failOpen
        ? { warnings: [`${message}; it goes ahead unguarded, and gets no picked port`] }
        : { refusal: waits };
      outcome = "unavailable";
    }
    const answer = toAnswer(
      request,
      { ...ruling, warnings: [...warnings, ...(ruling.warnings ?? [])] },
      this.flags.audit,
    );
    if (!answer.response.allowed || !ruling.patch?.length) return { answer, outcome };
    const patch = Buffer.from(JSON.stringify(ruling.patch)).toString("base64");
    return {
      answer: { ...answer, response: { ...answer.response, patchType: "JSONPatch", patch } },
      outcome,
    };
  }

  private async onCreation(
    request: ReviewRequest,
    written: KubePod,
    mutating: boolean,
  ): Promise<Mutation> {
    const pod = trim({
      ...written,
      metadata: { ...written.metadata, uid: written.metadata?.uid || request.uid },
    });
    const node = pod.spec?.nodeName;
    if (!mutating) return node ? this.validate(request, pod) : {};
    // A copy of another pod comes with that pod's numbers.
    const cleared = withoutNumbers(pod);
    const { picks, claims } = portsOf(annotated(pod, cleared));
    const object: KubePod = objectAt(request.object);
    if (picks.length === 0) return {};
    const variables = setVariables(object, picks, claims);
    if (!node) return { patch: [...setAnnotations(object, cleared), ...variables] };

    // Its name may be yet to come, and its uid is. The same pod gets the same placeholder again.
    const { name = "", generateName = "" } = object.metadata ?? {};
    const stem = (name ? `${name}-` : generateName).slice(0, 200);
    const placeholder = `${stem}${digest(JSON.stringify([name || request.uid, claims, picks])).slice(0, 12)}`;
    const standIn = annotated(
      { ...pod, metadata: { ...pod.metadata, name: placeholder, uid: placeholder } },
      cleared,
    );
    const { numbers, ...ruling } = await this.pick(request, standIn, picks);
    return {
      ...ruling,
      patch: [
        ...setAnnotations(object, {
          ...cleared,
          ...numbers,
          [PLACEHOLDER_ANNOTATION]: placeholder,
        }),
        ...variables,
      ],
    };
  }

  private async onBinding(
    request: ReviewRequest,
    binding: Binding,
    mutating: boolean,
  ): Promise<Mutation> {
    const known = this.cache.get(binding.uid) ?? (await this.lookUp(binding));
    // The API server refuses a binding of a pod that is missing, another, or bound already.
    if (!known || known.spec?.nodeName || !wantsPorts(known)) return {};
    const pod = { ...known, spec: { ...known.spec, nodeName: binding.node } };
    const cleared = annotated(pod, withoutNumbers(pod));
    const { picks } = portsOf(cleared);
    if (mutating && picks.length === 0) return {};
    if (!request.dryRun) this.cache.noteLease(pod.metadata?.uid ?? "", binding.node ?? "");
    if (!mutating) {
      const brought = Object.entries(binding.annotations ?? {}).filter(([key]) =>
        key.startsWith(PICKED_ANNOTATION),
      );
      return this.validate(request, annotated(pod, Object.fromEntries(brought)));
    }
    const { numbers, ...ruling } = await this.pick(request, cleared, picks);
    return { ...ruling, patch: setAnnotations(objectAt(request.object), numbers) };
  }

  /** The scheduler may have heard of the pod before this replica has. */
  private async lookUp({ namespace, name, uid }: Binding): Promise<KubePod | undefined> {
    const pod = await this.api.find<KubePod>(
      inNamespace(namespace, "pods"),
      name,
      AbortSignal.timeout(LOOKUP_MS),
    );
    if (!pod || (uid && pod.metadata?.uid !== uid)) return undefined;
    return this.cache.get(pod.metadata?.uid) ?? trimAsCreated(pod);
  }

  private async validate(request: ReviewRequest, pod: KubePod): Promise<Ruling> {
    const { claims, picks } = portsOf(pod);
    const warnings = picks
      .slice(0, 5)
      .map((pick) => getsNone(pick, "the mutating webhook has not picked one"));
    return {
      warnings,
      refusal: claims.length > 0 ? refusalOf(await this.guard(request, pod, false)) : undefined,
    };
  }

  private async pick(
    request: ReviewRequest,
    pod: KubePod,
    picks: readonly PortPick[],
  ): Promise<Ruling & { numbers: Record<string, string> }> {
    const result = await this.guard(request, pod, true);
    const names = new Set<string | undefined>(picks.map(({ name }) => name));
    const given =
      result?.ports.filter(({ name, hostPort }) => names.has(name) && hostPort > 0) ?? [];
    return {
      refusal: refusalOf(result),
      numbers: Object.fromEntries(
        given.map(({ name, hostPort }) => [PICKED_ANNOTATION + name, `${hostPort}`]),
      ),
    };
  }

  private async guard(
    { dryRun }: ReviewRequest,
    pod: KubePod,
    pick: boolean,
  ): Promise<Result | undefined> {
    const { audit } = this.flags;
    const signal = AbortSignal.timeout(SERVICE_MS);
    const {
      results: [result],
    } = await this.client
      .guard(pod, { dryRun: dryRun || undefined, audit, pick, signal })
      .catch((error) => {
        throw signal.aborted ? new Error("the service did not answer in time") : error;
      });
    if (audit && !dryRun && result && !result.admitted) this.raiseEvent(pod, result);
    return result;
  }

  /** Nobody sees the warning that a scheduler or a controller gets. The ledger has the event too. */
  private raiseEvent(
    { metadata: { name, namespace = "", uid } = {} }: KubePod,
    { reason, message }: Result,
  ): void {
    const now = timestamp(Date.now());
    const event = {
      metadata: { generateName: "portledger-" },
      involvedObject: { apiVersion: "v1", kind: "Pod", namespace, name, uid },
      source: { component: "portledger" },
      ...{
        type: "Warning",
        reason,
        message: `audit: would have refused this pod: ${message}`.slice(0, 1000),
      },
      ...{ count: 1, firstTimestamp: now, lastTimestamp: now },
    };
    this.api
      .create(inNamespace(namespace, "events"), event)
      .catch((error) => log("warning", `cannot raise an event: ${reasonOf(error).slice(0, 300)}`));
  }
}

function portsOf(pod: KubePod): Annotated {
  return claimsOfExisting(existingPodSchema.parse(pod));
}

function withoutNumbers({ metadata }: KubePod): Record<string, undefined> {
  const keys = Object.keys(metadata?.annotations ?? {}).filter((key) =>
    key.startsWith(PICKED_ANNOTATION),
  );
  return Object.fromEntries(keys.map((key) => [key, undefined]));
}
