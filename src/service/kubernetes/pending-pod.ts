import * as z from "zod";
import type { Submission } from "../../core/pod/submission";
import { ownerOf } from "../../core/pod/template";
import { claimsOfExisting, type ExistingPod } from "../../manifest/kubernetes/existing-pod";
import type { PendingPod } from "../directory/tables";

const ownersSchema = z.array(
  z.looseObject({ kind: z.string(), name: z.string(), controller: z.boolean().nullish() }),
);

export function toPendingPod(pod: ExistingPod, fallbackUid: string, mayPick = false): PendingPod {
  const { claims, implied, picks } = claimsOfExisting(pod);
  const { name, namespace, uid, ownerReferences, generateName } = pod.metadata;
  const controller = ownersSchema.safeParse(ownerReferences).data?.find((each) => each.controller);
  return {
    namespace: namespace || "default",
    name,
    uid: uid || fallbackUid,
    owner: ownerOf({ controller, kind: "Pod", name }, generateName).slice(0, 600),
    claims,
    implied,
    picks: mayPick ? picks : undefined,
  };
}

const MANIFEST = '{"spec":{"containers":[]}}';

export function asSubmission({ claims, implied, picks = [], ...pod }: PendingPod): Submission {
  const demand = { claims, implied, picks, resources: {} };
  const content = {
    manifest: MANIFEST,
    bytes: MANIFEST.length,
    specDigest: "",
    metadataDigest: "",
  };
  return { ...pod, ...content, demand, pools: [], served: false, warnings: [] };
}
