// Kinds that Portledger does not know.

import { isOverBudget, spend } from "../../core/budget";
import { StatusError } from "../../core/errors";
import { at, type JsonObject, objectAt } from "../../core/json";
import type { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import type { ReadContext } from "../context";
import { readWorkload } from "./workloads";

/** They describe or permit host ports, and use none. */
const POLICIES =
  /^(CustomResourceDefinition|PodSecurityPolicy|SecurityContextConstraints|(Cluster)?Policy|ValidatingAdmissionPolicy|ConstraintTemplate)$/;
const USES_HOST =
  /hostport|hostnetwork\w*\\?"?: ?\\?"?(true|yes|on)|"(network(mode|type)?|provider)":"host(network)?"/i;
const UNREAD = { unread: "custom resource" };
const FIXES_NODE_PORT = /"nodePort":"?[1-9]/;

/** A workload, if it has a pod template that can be read. Else a warning, if it may use the host's ports. */
export function readCustomResource(
  kind: string,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): PodTemplate | undefined {
  const { template, replicas, selector } = objectAt(value.spec);
  let why = "is of a kind that is not read";
  if (Array.isArray(at(template, "spec", "containers")) && /^[A-Za-z]\w{0,62}$/.test(kind)) {
    // Only these mean the same in every such kind.
    const spec = {
      template,
      replicas,
      selector:
        at(selector, "matchLabels") || at(selector, "matchExpressions") ? selector : undefined,
    };
    try {
      return {
        ...readWorkload(
          kind.endsWith("DaemonSet") ? "DaemonSet" : "ReplicaSet",
          { metadata: value.metadata, spec },
          where,
          context,
        ),
        kind,
      };
    } catch (error) {
      if (!(error instanceof StatusError) || isOverBudget(error)) throw error;
      spend(2_000);
      why = `its template cannot be read (${error.causes[0]?.field}: ${error.causes[0]?.message ?? error.message})`;
    }
  }
  if (POLICIES.test(kind)) return undefined;
  const text = JSON.stringify(value);
  if (context.facts && kind !== "Service" && FIXES_NODE_PORT.test(text))
    context.warn(
      where,
      `sets a nodePort, but ${why}, so that is not checked; check the Services that it makes (kubectl get services -o yaml)`,
      UNREAD,
    );
  if (!USES_HOST.test(text)) return undefined;
  const advice =
    "check the pods that it makes (kubectl get pods -o yaml), or list its ports in a PortClaim";
  context.warn(
    where,
    `mentions hostPort or hostNetwork, but ${why}, so its ports are not checked; ${advice}`,
    UNREAD,
  );
  return undefined;
}
