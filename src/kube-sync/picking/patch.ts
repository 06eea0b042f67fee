// Writes picked ports and a node affinity into a pod that is being created.

import { digest } from "../../core/digest";
import { canonicalJson } from "../../core/json";
import type { NodeTerm, PortPick } from "../../core/pod/schema";
import { ANY_ADDRESS, PROTOCOLS, portVariable } from "../../core/ports/claim";
import { areDeclarable, claimsOfPick } from "../../core/ports/pick";
import type { Claim } from "../../core/values";
import { PICKED_ANNOTATION, TICKET_ANNOTATION } from "../../manifest/kubernetes/annotated-ports";
import { singlesOf } from "../../manifest/kubernetes/existing-pod";
import {
  annotated,
  type KubeContainer,
  type KubePod,
  type KubePort,
  numbersOf,
  ticketOf,
} from "../pods";
import type { Picked } from "./picker";

export interface Operation {
  op: "add";
  path: string;
  value: unknown;
}

/** What Kubernetes takes for a container port's name. */
const PORT_NAME = /^(?=.*[a-z])(?!.*--).{1,15}$/;

/** As its author wrote it. It has numbers if it is a copy, or if the webhook is called again. */
export function withoutPicks(written: KubePod, picks: readonly PortPick[]): KubePod {
  const numbers = numbersOf(written);
  const stale = [
    TICKET_ANNOTATION,
    ...Array.from(numbers.keys(), (name) => PICKED_ANNOTATION + name),
  ];
  const pod = structuredClone(
    annotated(written, Object.fromEntries(stale.map((key) => [key, undefined]))),
  );
  const { id, added } = ticketOf(written);
  const hostNetwork = pod.spec?.hostNetwork;
  const isPicked = ({ hostPort = 0, protocol = "TCP" }: KubePort): boolean =>
    picks.some(({ name, count, protocols }) => {
      const first = (id && numbers.get(name)) || Number.NaN;
      return (
        hostPort >= first && hostPort < first + count && protocols.some((each) => each === protocol)
      );
    });
  for (const container of holdersIn(pod))
    container.ports &&= container.ports.flatMap((port): KubePort | [] => {
      const isNamed = picks.some(({ name }) => name === port.name);
      if (!(isNamed && hostNetwork) && !isPicked(port)) return port;
      if (!port.name || added.includes(port.name)) return [];
      return { ...port, hostPort: undefined, ...(hostNetwork && { containerPort: undefined }) };
    });
  return pod;
}

export function withPicks(
  bare: KubePod,
  picks: readonly PortPick[],
  { ticket, numbers }: Omit<Picked, "sites">,
  fixed: readonly Claim[],
): KubePod {
  const pod = structuredClone(bare);
  const isWhole = areDeclarable(picks);
  const added = picks.filter((pick) => {
    const claims = claimsOfPick(
      { ...pick, count: isWhole ? pick.count : 1 },
      numbers.get(pick.name) ?? 0,
    );
    return declare(pod, pick, claims.flatMap(singlesOf));
  });
  setVariables(pod, picks, fixed);
  return annotated(pod, {
    ...Object.fromEntries(
      Array.from(numbers, ([name, port]) => [PICKED_ANNOTATION + name, `${port}`]),
    ),
    [TICKET_ANNOTATION]: [ticket, ...added.map(({ name }) => name)].join(" "),
  });
}

/** The ports that its containers listen on and do not publish. One that is added must not publish them. */
export function privatePorts(pod: KubePod, picks: readonly PortPick[]): Claim[] {
  const ports = holdersIn(pod).flatMap((container) => container.ports ?? []);
  if (picks.every((pick) => ports.some(({ name }) => name === pick.name))) return [];
  return ports.flatMap(({ containerPort, hostPort, protocol: written = "TCP" }) =>
    PROTOCOLS.flatMap((protocol) =>
      containerPort && !hostPort && protocol === written
        ? { protocol, hostIP: ANY_ADDRESS, hostPort: containerPort, count: 1 }
        : [],
    ),
  );
}

/** The scheduler sees the ports of these alone. */
function holdersIn({ spec }: KubePod): KubeContainer[] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always");
  return [...(spec?.containers ?? []), ...(sidecars ?? [])];
}

/** Returns whether it has added a port with the pick's name. */
function declare(pod: KubePod, { name }: PortPick, claims: readonly Claim[]): boolean {
  const holders = holdersIn(pod);
  const [container = {}] = [
    ...holders.filter(({ ports }) => ports?.some((port) => port.name === name)),
    ...holders,
  ];
  container.ports ??= [];
  const { ports } = container;
  const named = ports.find((port) => port.name === name);
  const protocolOf = ({ protocol = "TCP" }: KubePort): string => protocol;

  const first = claims[0]?.hostPort ?? 0;
  const inside = (!pod.spec?.hostNetwork && named?.containerPort) || first;
  if (named) named.containerPort = inside;
  const takesName = !named && PORT_NAME.test(name);
  for (const [index, { protocol, hostIP, hostPort }] of claims.entries()) {
    const containerPort = inside + hostPort - first;
    const isSame = (port: KubePort): boolean =>
      !port.hostPort && port.containerPort === containerPort && protocolOf(port) === protocol;
    const known = named && [named, ...ports].find(isSame);
    const port = known ?? {
      name: takesName && index === 0 ? name : undefined,
      containerPort,
      protocol,
    };
    Object.assign(port, { hostPort, hostIP: hostIP === ANY_ADDRESS ? undefined : hostIP });
    if (!known) ports.push(port);
  }
  return takesName;
}

function setVariables(
  { spec }: KubePod,
  picks: readonly PortPick[],
  fixed: readonly Claim[],
): void {
  const fromAnnotation = (name: string): object => {
    const fieldPath = `metadata.annotations['${PICKED_ANNOTATION}${name}']`;
    return { valueFrom: { fieldRef: { apiVersion: "v1", fieldPath } } };
  };
  const ours = new Map<string, object>([
    ...fixed.flatMap(({ name, hostPort }) =>
      name ? [[portVariable(name), { value: `${hostPort}` }] as const] : [],
    ),
    ...picks.map(({ name }) => [portVariable(name), fromAnnotation(name)] as const),
  ]);
  // First, so that the container's own variables can refer to them.
  for (const container of [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])])
    container.env = [
      ...Array.from(ours, ([name, source]) => ({ name, ...source })),
      ...(container.env ?? []).filter(({ name }) => !ours.has(name)),
    ];
}

/** It has a digest of the author's own terms. */
const STEERED_ANNOTATION = "portledger/steered";

function digestOfTerms({ spec }: KubePod): string | undefined {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required ? digest(canonicalJson(required)) : undefined;
}

/** Applying a pod's file again would put back its author's terms, which Kubernetes refuses as a change. */
export function stillSteered(before: KubePod, after: KubePod): KubePod {
  const own = before.metadata?.annotations?.[STEERED_ANNOTATION];
  if (!own || own !== digestOfTerms(after)) return after;
  const affinity = structuredClone(after.spec?.affinity);
  Object.assign(affinity?.nodeAffinity ?? {}, {
    requiredDuringSchedulingIgnoredDuringExecution:
      before.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
  });
  return { ...after, spec: { ...after.spec, affinity } };
}

export function withTerms(pod: KubePod, terms: readonly NodeTerm[]): KubePod {
  const nodeSelectorTerms = terms.map(({ labels, fields }) => ({
    matchExpressions: labels,
    matchFields: fields,
  }));
  const own = pod.metadata?.annotations?.[STEERED_ANNOTATION] ?? digestOfTerms(pod);
  const { affinity } = pod.spec ?? {};
  const nodeAffinity = {
    ...affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
  };
  return {
    ...(own ? annotated(pod, { [STEERED_ANNOTATION]: own }) : pod),
    spec: { ...pod.spec, affinity: { ...affinity, nodeAffinity } as typeof affinity },
  };
}

export function patchBetween(before: KubePod, after: KubePod): Operation[] {
  const partsOf = ({ metadata, spec }: KubePod): [string, unknown][] => [
    ["/metadata/annotations", metadata?.annotations],
    ["/spec/affinity", spec?.affinity],
    ...(["initContainers", "containers"] as const).flatMap((list) =>
      (spec?.[list] ?? []).flatMap((container, index) =>
        (["ports", "env"] as const).map((key): [string, unknown] => [
          `/spec/${list}/${index}/${key}`,
          container[key],
        ]),
      ),
    ),
  ];
  const old = new Map(partsOf(before));
  return partsOf(after)
    .filter(([path, value]) => canonicalJson(value) !== canonicalJson(old.get(path)))
    .map(([path, value]) => ({ op: "add", path, value }));
}
