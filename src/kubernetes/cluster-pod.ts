import * as z from "zod";
import type { ClusterPod } from "../core/ledger/guard";
import type { Location } from "../core/location";
import { claimsOfExisting, type ExistingPod } from "../hosts/existing-pod";

const ownersSchema = z.array(
  z.looseObject({ kind: z.string(), name: z.string(), controller: z.boolean().nullish() }),
);

/** Only its claims are kept: a pod's spec may hold secrets. */
export function toClusterPod(
  pod: ExistingPod,
  where: Location,
  fallback: { namespace?: string; uid: string },
): ClusterPod {
  const { name, namespace, uid, ownerReferences, generateName } = pod.metadata;
  const controller = ownersSchema
    .safeParse(ownerReferences)
    .data?.find((owner) => owner.controller);
  const owner = controller
    ? `${controller.kind} ${controller.name}`
    : generateName
      ? `prefix ${generateName}`
      : `Pod ${name}`;
  return {
    namespace: namespace || fallback.namespace || "default",
    name,
    uid: uid || fallback.uid,
    owner: owner.slice(0, 600),
    claims: claimsOfExisting(pod, where),
  };
}
