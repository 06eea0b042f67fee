import { unlessMissing } from "../client/errors";
import { holdsPorts, keyOf, podName } from "../core/pod/record";
import { describeClaims, describeRange, portVariable, rangeOf } from "../core/ports/claim";
import { deleteNamed } from "../host/delete-pod";
import { EXIT, UsageError } from "../host/errors";
import { connectOrStart } from "../host/private-service";
import { print, printJson, printTable, tell } from "../host/terminal";
import { acquire } from "./acquire";
import { isThisMachine, Machine } from "./machine";
import { type ClaimFlags, madeUpName, parseRequest } from "./request";

export async function claim(
  given: string | undefined,
  flags: ClaimFlags & { output: string },
): Promise<number> {
  const ports = (flags.port ?? []).map((text) => parseRequest(text, flags.pool));
  const manifest = {
    kind: "PortClaim",
    metadata: { name: given ?? madeUpName("claim") },
    spec: { ports },
  };
  const { client } = await connectOrStart();
  const machine = (await isThisMachine(client, flags.node))
    ? new Machine(client, flags.node)
    : undefined;
  const acquired = await acquire(client, machine, flags, () => manifest);
  if (typeof acquired === "number") return acquired;
  const { decision, result } = acquired;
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
  const { client } = await connectOrStart();
  const name = { node: flags.node, ...podName(written, flags.namespace) };
  const found = await client.getPod(name).catch(unlessMissing);
  if (!found) throw new UsageError(`claim ${keyOf(name)} not found on ${name.node}`);
  const { metadata, status } = found;
  const { uid = metadata.uid } = flags;
  const pod = await (flags.uid
    ? client.deletePod({ ...name, uid }, { force: flags.force })
    : deleteNamed(client, { ...name, uid }, found, flags.force));
  if (flags.output === "json" && pod) printJson(pod);
  else if ((pod?.metadata.uid ?? uid) === metadata.uid && !holdsPorts(status))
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
