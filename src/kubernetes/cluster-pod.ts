import * as z from "zod";
import type { Location } from "../core/location";
import type { Submission } from "../core/pod/submission";
import { ownerOf } from "../core/pod/workload";
import { claimsOfExisting, type ExistingPod } from "../hosts/existing-pod";
import type { ClusterPod } from "../objects/directory/tables";

const ownersSchema = z.array(
  z.looseObject({ kind: z.string(), name: z.string(), controller: z.boolean().nullish() }),
);

export function toClusterPod(
  pod: ExistingPod,
  where: Location,
  fallback: { namespace?: string; uid: string },
): ClusterPod {
  const { name, namespace, uid, ownerReferences, generateName } = pod.metadata;
  const controller = ownersSchema.safeParse(ownerReferences).data?.find((each) => each.controller);
  return {
    namespace: namespace || fallback.namespace || "default",
    name,
    uid: uid || fallback.uid,
    owner: ownerOf({ controller, kind: "Pod", name }, generateName).slice(0, 600),
    ...claimsOfExisting(pod, where),
  };
}

const MANIFEST = '{"spec":{"containers":[]}}';

export function asSubmission({ claims, implied, ...pod }: ClusterPod): Submission {
  const demand = { claims, implied, picks: [], resources: {} };
  const content = {
    manifest: MANIFEST,
    bytes: MANIFEST.length,
    specDigest: "",
    metadataDigest: "",
  };
  return { ...pod, ...content, demand, pools: [], served: false, warnings: [] };
}
