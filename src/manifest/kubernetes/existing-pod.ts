// Pods that exist already, on a host or in a cluster. They are facts, so whatever spelling got
// them there is read, and where a port is unclear it is read as the wider claim.

import * as z from "zod";
import { spend } from "../../core/budget";
import { objectsIn } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { claimCount, impliedPorts } from "../../core/pod/demand";
import type { Demand } from "../../core/pod/schema";
import type { PodTemplate } from "../../core/pod/template";
import {
  ANY_ADDRESS,
  LAST_PORT,
  mergeClaims,
  PROTOCOLS,
  portVariable,
} from "../../core/ports/claim";
import { portSet } from "../../core/ports/port-index";
import { type Claim, protocolSchema } from "../../core/values";
import { canonicalAddress, flag, mapping, upperCase, wholeNumber } from "../fields";
import { type Annotated, annotatedPorts, claimsNothing, servedPicks } from "./annotated-ports";
import { quantities } from "./pod-schema";

export const MIRROR_ANNOTATION = "kubernetes.io/config.mirror";

const port = mapping(
  {
    containerPort: wholeNumber(0, LAST_PORT).nullish(),
    hostPort: wholeNumber(0, LAST_PORT).nullish(),
    hostIP: z.string().nullish(),
    protocol: z.preprocess(upperCase, z.enum([...protocolSchema.options, ""])).nullish(),
  },
  ["hostPort"],
);

function ifReadable<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return z.preprocess((value) => schema.safeParse(value).data, schema.optional()).optional();
}

const resources = ifReadable(
  z.looseObject({ requests: quantities.nullish(), limits: quantities.nullish() }),
);

const containers = z
  .array(
    z.looseObject({
      name: z.string().default(""),
      restartPolicy: z.string().nullish(),
      ports: z.array(port).nullish(),
      resources,
    }),
  )
  .nullish();

const name = z.string().regex(/^[!-~]{1,400}$/, "must be a name without spaces");

export const existingPodSchema = z.looseObject({
  metadata: z.looseObject({
    name,
    namespace: z.union([name, z.literal("")]).nullish(),
    uid: z.string().max(253).nullish(),
    creationTimestamp: z.string().nullish(),
    annotations: z.record(z.string(), z.unknown()).nullish(),
  }),
  spec: z
    .looseObject({
      nodeName: z.string().nullish(),
      hostNetwork: flag.nullish(),
      containers,
      initContainers: containers,
      resources,
      overhead: ifReadable(quantities),
    })
    .nullish(),
});

export type ExistingPod = z.output<typeof existingPodSchema>;

const ownersSchema = z.array(
  z.looseObject({ kind: z.string(), name: z.string(), controller: z.boolean().nullish() }),
);

export function controllerOf({ metadata }: ExistingPod): PodTemplate["controller"] {
  return ownersSchema.safeParse(metadata.ownerReferences).data?.find((each) => each.controller);
}

/** Only the claims of its annotation have names. A static pod's is on the word of its host. */
export function claimsOfExisting(
  {
    metadata,
    spec,
  }: Pick<ExistingPod, "spec"> & { metadata: Pick<ExistingPod["metadata"], "annotations"> },
  isStatic = false,
): Annotated & Pick<Demand, "implied"> {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always");
  const ports = [...(spec?.containers ?? []), ...(sidecars ?? [])].flatMap(
    (each) => each.ports ?? [],
  );
  const claimsAt = (key: "hostPort" | "containerPort", port: (typeof ports)[number]): Claim[] => {
    const [hostPort, hostIP] = [port[key], canonicalAddress(port.hostIP) ?? ANY_ADDRESS];
    const claimed =
      hostPort && (key === "hostPort" || (spec?.hostNetwork && hostPort !== port.hostPort));
    return claimed ? [{ protocol: port.protocol || "TCP", hostIP, hostPort, count: 1 }] : [];
  };
  const declared = ports.flatMap((port) => [
    ...claimsAt("hostPort", port),
    ...claimsAt("containerPort", port),
  ]);
  const implied = ports
    .flatMap((port) => claimsAt("containerPort", port))
    .slice(0, LIMITS.claimsPerPod);
  const distinct = new Map(declared.map((claim) => [keyOfClaim(claim), claim]));
  const own = { claims: withinLimit([...distinct.values()]), implied: impliedPorts(implied) };
  const isDeclared = (claim: Claim): boolean =>
    claim.count <= distinct.size &&
    singlesOf(claim).every((each) => distinct.has(keyOfClaim(each)));
  const { claims, picks, warnings } = annotatedPorts(
    metadata.annotations ?? {},
    (claim) => isStatic || spec?.hostNetwork === true || isDeclared(claim),
  );
  // A pick is in the spec too, and keeps its name.
  const picked = portSet(claims.filter(({ dynamic }) => dynamic));
  const fixed = own.claims.filter((claim) => claim.count > 1 || !picked.covers(claim, () => true));
  const all = [
    ...fixed,
    ...claims.filter((claim) => claim.dynamic || !distinct.has(keyOfClaim(claim))),
  ];
  if (claimCount({ claims: all, picks }) <= LIMITS.claimsPerPod)
    return { ...own, claims: all, picks, warnings };
  return {
    ...own,
    picks: [],
    warnings: [claimsNothing(`the pod would have over ${LIMITS.claimsPerPod} claims`)],
  };
}

/** A static pod has its picked numbers in its variables, and in the container ports of their names. */
export function withServedPicks({ metadata, spec }: ExistingPod, claims: Claim[]): Claim[] {
  const all = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  const numbers = new Map<unknown, unknown>([
    ...all
      .flatMap(({ ports }) => objectsIn(ports))
      .map(({ name, hostPort }) => [name, hostPort] as const),
    ...all.flatMap(({ env }) => objectsIn(env)).map(({ name, value }) => [name, value] as const),
  ]);
  const picked = servedPicks(metadata.annotations ?? {}, (name) =>
    Number(numbers.get(portVariable(name)) ?? numbers.get(name)),
  );
  if (picked.length === 0 || picked.length + claims.length > LIMITS.claimsPerPod) return claims;
  const taken = portSet(picked);
  return [
    ...claims.filter((claim) => claim.name || taken.conflicting(claim, 1).length === 0),
    ...picked,
  ];
}

export function singlesOf(claim: Claim): Claim[] {
  spend(claim.count);
  return Array.from({ length: claim.count }, (_, offset) => ({
    ...claim,
    hostPort: claim.hostPort + offset,
    count: 1,
  }));
}

function keyOfClaim({ protocol, hostIP, hostPort, count }: Claim): string {
  return `${protocol} ${hostIP} ${hostPort} ${count}`;
}

/** Too many ports are joined into ranges; if there are still too many, into one for each protocol. */
function withinLimit(claims: Claim[]): Claim[] {
  if (claims.length <= LIMITS.claimsPerPod) return claims;
  const runs = mergeClaims(claims);
  if (runs.length <= LIMITS.claimsPerPod) return runs;
  return PROTOCOLS.flatMap((protocol) => {
    const own = runs.filter((run) => run.protocol === protocol);
    const hostPort = own.reduce((least, run) => Math.min(least, run.hostPort), LAST_PORT);
    const end = own.reduce((most, run) => Math.max(most, run.hostPort + run.count), 0);
    return own.length > 0 ? { protocol, hostIP: ANY_ADDRESS, hostPort, count: end - hostPort } : [];
  });
}
