import { Client, type Pod, type PortClaim } from "portledger/client";
import { check, type Decision } from "portledger/core";

const clash = 'services: {a: {image: a, ports: ["80:80"]}, b: {image: b, ports: ["80:80"]}}';

export async function use(url: string, token: string): Promise<void> {
  const decisions: Decision[] = [
    check(clash),
    await new Client({ url, token }).admit("vm-1", clash),
  ];
  for (const { results } of decisions) {
    // @ts-expect-error The types are real ones.
    results[1].reason satisfies number;
    if (results[1].reason !== "HostPortConflict") throw new Error(JSON.stringify(results));
  }
}

export async function misspell(client: Client): Promise<void> {
  const lease = await client.lease({ ports: [{ name: "game" }], ttlSeconds: 60 });
  lease.ports.game satisfies number;
  // @ts-expect-error No request has this name.
  lease.ports.gmae;
  // @ts-expect-error It is `protocols`.
  await client.lease({ ports: [{ name: "game", protocol: "UDP" }], ttlSeconds: 60 });

  const claim: PortClaim = {
    kind: "PortClaim",
    metadata: {},
    // @ts-expect-error It is `hostPort`.
    spec: { ports: [{ name: "a", hostport: 80 }] },
  };
  // @ts-expect-error It is `hostNetwork`.
  const pod: Pod = { kind: "Pod", metadata: {}, spec: { containers: [], hostnetwork: true } };
  await client.admit("vm-1", [claim, pod, { any: "object" }]);
}
