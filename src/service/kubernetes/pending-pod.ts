import type { Submission } from "../../core/pod/schema";
import { ownerOf } from "../../core/pod/template";
import {
  claimsOfExisting,
  controllerOf,
  type ExistingPod,
} from "../../manifest/kubernetes/existing-pod";
import type { PendingPod } from "../directory/tables";

export function toPendingPod(pod: ExistingPod, fallbackUid: string): PendingPod {
  const { claims, implied } = claimsOfExisting(pod);
  const { name, namespace, uid, generateName } = pod.metadata;
  const controller = controllerOf(pod);
  return {
    namespace: namespace || "default",
    name,
    uid: uid || fallbackUid,
    owner: ownerOf({ controller, kind: "Pod", name }, generateName).slice(0, 600),
    claims,
    implied,
  };
}

const MANIFEST = '{"spec":{"containers":[]}}';

export function asSubmission({ claims, implied, ...pod }: PendingPod): Submission {
  const demand = { claims, implied, picks: [], resources: {} };
  const content = {
    manifest: MANIFEST,
    bytes: MANIFEST.length,
    specDigest: "",
    metadataDigest: "",
  };
  return { ...pod, ...content, demand, pools: [], served: false, warnings: [] };
}
