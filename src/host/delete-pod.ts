import type { Client, PodVersion, StoredPod } from "../client";
import { unlessMissing } from "../client/errors";
import { holdsPorts } from "../core/pod/record";

/** A person means the name, so force also reaches a stopping version behind one that holds nothing. */
export async function deleteNamed(
  client: Client,
  target: PodVersion,
  { status }: StoredPod,
  force: boolean | undefined,
): Promise<StoredPod | undefined> {
  const left = await client.deletePod(target, { force });
  if (!force || holdsPorts(status)) return left;
  const { namespace, name, node } = target;
  const behind = await client.getPod({ namespace, name, node }).catch(unlessMissing);
  return behind?.status.state === "Terminating" && behind.status.source === status.source
    ? client.deletePod({ ...target, uid: behind.metadata.uid }, { force })
    : left;
}
