// Agones writes a game server's ports into its pod. Static ones are known beforehand.

import * as z from "zod";
import { at, type JsonObject } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import { ANY_ADDRESS, LAST_PORT } from "../../core/ports/claim";
import type { Protocol } from "../../core/values";
import type { ReadContext } from "../context";
import { mapping, upperCase, wholeNumber } from "../fields";
import { readIdentity, readTemplate } from "./pod";
import { metadataSchema, podSchema } from "./pod-schema";
import { replicaCount } from "./workloads";

const KINDS = ["GameServer", "GameServerSet", "Fleet"];

const portSchema = mapping(
  {
    portPolicy: z.enum(["", "Dynamic", "Static", "Passthrough", "None"]).nullish(),
    hostPort: wholeNumber(0, LAST_PORT).nullish(),
    protocol: z.preprocess(upperCase, z.enum(["", "UDP", "TCP", "TCPUDP"])).nullish(),
  },
  ["portPolicy", "hostPort", "protocol"],
);
const serverSchema = mapping(
  { ports: z.array(portSchema).max(LIMITS.claimsPerPod).nullish(), template: podSchema },
  ["ports", "template"],
);

export function isGameServer(kind: string, group: string | undefined): boolean {
  return group === "agones.dev" && KINDS.includes(kind);
}

export function readGameServer(
  kind: string,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): PodTemplate {
  const isSingle = kind === "GameServer";
  const path = isSingle ? ["spec"] : ["spec", "template", "spec"];
  const warnings: string[] = [];
  const server = where.at(...path);
  const { ports, template } = server.parse(serverSchema, at(value, ...path), warnings);
  const pod = readTemplate(
    { metadata: template.metadata ?? {}, spec: template.spec },
    {
      pod: where,
      spec: server.at("template", "spec"),
      metadata: server.at("template", "metadata"),
    },
    warnings,
  );
  const fixed = (ports ?? []).flatMap(({ portPolicy, hostPort, protocol }, index) => {
    const port = server.at("ports", index, "hostPort");
    if (portPolicy !== "Static") {
      if (hostPort && portPolicy !== "None")
        warnings.push(port.remark("needs portPolicy: Static, or Agones refuses it"));
      return [];
    }
    if (!hostPort) throw port.missing();
    const protocols: Protocol[] = protocol === "TCPUDP" ? ["TCP", "UDP"] : [protocol || "UDP"];
    return protocols.map((each) => ({
      claim: { protocol: each, hostIP: ANY_ADDRESS, hostPort, count: 1 },
      where: port,
    }));
  });
  const metadata = where.at("metadata");
  const written = at(value, "spec", "replicas");
  return {
    ...pod,
    ...readIdentity(metadata.parse(metadataSchema, value.metadata), metadata, context),
    kind,
    demand: { ...pod.demand, claims: [...pod.demand.claims, ...fixed.map(({ claim }) => claim)] },
    claimLocations: [...pod.claimLocations, ...fixed],
    replication: "spread",
    // An autoscaler sets the count of a Fleet that states none.
    replicas: isSingle ? 1 : where.at("spec", "replicas").parse(replicaCount, written ?? 1),
  };
}
