import { untilGranted } from "../client/lease";
import { holdsPorts, keyOf, podName } from "../core/pod/record";
import { describeClaims, describeRange, portVariable, rangeOf } from "../core/ports/claim";
import { connect } from "../host/connect";
import { EXIT } from "../host/errors";
import { interruption } from "../host/interruption";
import { complain, print, printJson, printTable, tell } from "../host/terminal";
import { exitCodeOf } from "../host/tied-process";
import { type ClaimFlags, madeUpName, postClaim } from "./request";

export async function claim(
  given: string | undefined,
  flags: ClaimFlags & { output: string },
): Promise<number> {
  const client = connect();
  const metadata = { name: given ?? madeUpName("claim") };
  let posted = await postClaim(client, metadata, flags);
  if (posted.pod && posted.result.state === "Waiting") {
    const interrupted = interruption();
    try {
      await untilGranted(client, posted.pod, interrupted);
    } catch (error) {
      // Left in the queue, it would later take ports that nobody knows of.
      await client
        .deletePod(posted.pod)
        .catch(() => complain("warning", `claim ${metadata.name} may still be queued`));
      if (interrupted.aborted) return exitCodeOf(interrupted.reason);
      throw error;
    }
    posted = await postClaim(client, metadata, flags);
  }
  const { decision, result, pod } = posted;
  if (pod && flags.ttl && result.admitted) {
    result.expiresAt = (await client.renew(pod, { ttlSeconds: flags.ttl })).status.expiresAt;
  }
  if (flags.output === "json") printJson(decision);
  if (!result.admitted) return EXIT.refused;
  if (flags.output === "env")
    for (const line of new Set(
      result.ports.map(({ name = "", hostPort }) => `${portVariable(name)}=${hostPort}`),
    ))
      print(line);
  if (flags.output === "text") {
    const until = result.expiresAt ? ` until ${result.expiresAt}` : "";
    print(
      `claimed ${result.namespace}/${result.name} on ${result.node}${until} (uid ${result.uid})`,
    );
    const rows = result.ports.map((port) => [
      port.name ?? "",
      port.protocol,
      port.hostIP,
      describeRange(rangeOf(port)),
    ]);
    printTable([["NAME", "PROTOCOL", "ADDRESS", "PORTS"], ...rows]);
  }
  return EXIT.fine;
}

interface ReleaseFlags {
  node: string;
  namespace: string;
  uid?: string;
  force?: boolean;
  output: string;
}

export async function release(written: string, flags: ReleaseFlags): Promise<number> {
  const client = connect();
  const name = { node: flags.node, ...podName(written, flags.namespace) };
  const { metadata, status } = await client.getPod(name);
  const { uid = metadata.uid } = flags;
  const pod = await client.deletePod({ ...name, uid }, { force: flags.force });
  if (flags.output === "json" && pod) printJson(pod);
  else if (uid === metadata.uid && !holdsPorts(status))
    print(
      `${keyOf(name)} held nothing on ${name.node}: it was ${status.state}, and is no longer listed`,
    );
  else if (pod?.status.state !== "Terminating")
    print(`released ${name.namespace}/${name.name} on ${name.node}`);
  else
    tell(
      `${name.namespace}/${name.name} keeps ${describeClaims(pod.status.ports)} until its host has stopped it`,
    );
  return EXIT.fine;
}
