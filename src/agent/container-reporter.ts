// Reports the containers of this host's engines, under a reporter of their own: what a kubelet lacks
// says nothing of them, nor the reverse.

import type { Client } from "../client/client";
import { groupBy } from "../core/collections";
import { digest } from "../core/digest";
import { CRASH_LOOP } from "../core/pod/crash-loop";
import { CONTAINER_ENGINE } from "../core/pod/origin";
import { describeClaim } from "../core/ports/claim";
import { compareText } from "../core/text";
import { type Container, Engine } from "../host/engine";
import { socketOf } from "../host/engine-address";
import { reasonOf, UsageError } from "../host/errors";
import { namespaceOf, podNameOf, replicaName } from "../manifest/compose/names";
import type { StaticPod } from "../protocol/static-pod";
import type { Warning } from "./observer";
import { ledgerNameOf } from "./podman";

/** For containers that belong to no project. */
const NAMESPACE = "containers";

export class ContainerReporter {
  /** As they were last read. */
  containers: Container[] = [];
  private readonly engines: Engine[];
  private sent = { text: "", at: 0 };

  constructor(
    private readonly client: Client,
    private readonly node: string,
    urls: readonly string[],
  ) {
    this.engines = urls.map((url) => {
      const socket = socketOf(url);
      if (!socket)
        throw new UsageError("--containers must be a socket, such as unix:///var/run/docker.sock");
      return new Engine(socket);
    });
  }

  /** `gated` are the pods that the gate has written. An engine that cannot be read leaves the last report standing. */
  async report(gated: () => StaticPod[], heartbeatMs: number): Promise<Warning[]> {
    const observedAt = new Date().toISOString();
    const found: Container[] = [];
    for (const engine of this.engines) {
      try {
        found.push(...(await engine.containers()).filter(({ keepsPorts }) => keepsPorts));
      } catch (error) {
        return [
          {
            reason: "ContainersUnreadable",
            message: `cannot read the containers at ${engine.socket}: ${reasonOf(error)}; what was last reported stands`,
          },
        ];
      }
    }
    this.containers = found.sort((a, b) => compareText(a.id, b.id));
    const played = new Map(
      found.some(({ pod }) => pod) ? gated().map((pod) => [pod.metadata.name, pod]) : [],
    );
    const groups = groupBy(
      found.filter(
        ({ ports, compose, pod }) => ports.length > 0 || compose || played.has(pod ?? ""),
      ),
      ({ pod, compose, id }) => (compose ? id : (pod ?? id)),
    );
    const pods = [...groups.values()].flatMap(([first, ...rest]) =>
      first ? asPod(first, rest, played.get(first.pod ?? "")) : [],
    );
    const text = JSON.stringify(pods);
    if (text === this.sent.text && performance.now() - this.sent.at < heartbeatMs) return [];
    await this.client.report(this.node, CONTAINER_ENGINE, { observedAt, pods });
    this.sent = { text, at: performance.now() };
    return [];
  }
}

function asPod(
  first: Container,
  rest: readonly Container[],
  played: StaticPod | undefined,
): object {
  const all = [first, ...rest];
  const restarted = all.flatMap(statusIfRestarted);
  const { compose, pod, id } = first;
  const identity = compose
    ? {
        namespace: namespaceOf(compose.project) || NAMESPACE,
        name: replicaName(podNameOf(compose.service, new Set()), compose.number),
        uid: id,
      }
    : {
        namespace: NAMESPACE,
        name: (pod ?? first.name).slice(0, 253),
        uid: pod ? digest(`pod ${pod}`) : id,
      };
  const claims = new Map(
    all.flatMap(({ ports }) => ports).map((claim) => [describeClaim(claim), claim]),
  );
  const ports = Array.from(claims.values(), ({ protocol, hostIP, hostPort }) => ({
    protocol,
    hostIP,
    hostPort,
  }));
  return {
    metadata: played ? { ...ledgerNameOf(played), uid: played.metadata.uid } : identity,
    spec: { containers: [{ name: first.name, ports }] },
    status: { ...phaseOf(all), containerStatuses: restarted.length > 0 ? restarted : undefined },
  };
}

function phaseOf(containers: readonly Container[]): object {
  const states = containers.map(({ state }) => state);
  if (states.includes("running")) return { phase: "Running" };
  if (states.includes("restarting")) return { phase: "Pending" };
  const message = "the container is not running, and keeps its ports for when it is";
  return { phase: "Pending", reason: "Stopped", message };
}

/** As a kubelet would tell of it. An engine forgets the exit code as soon as the container runs again. */
function statusIfRestarted({ name, state, restarts }: Container): object | [] {
  if (!restarts && state !== "restarting") return [];
  const { count = 0, startedAt, finishedAt, exitCode, isOutOfMemory } = restarts ?? {};
  const terminated = {
    exitCode,
    reason: isOutOfMemory ? "OOMKilled" : undefined,
    startedAt,
    finishedAt,
  };
  const now =
    state === "running"
      ? { ready: true, state: { running: { startedAt } } }
      : state === "restarting"
        ? { state: { waiting: { reason: CRASH_LOOP } }, lastState: { terminated } }
        : { state: { terminated } };
  return { name, restartCount: count, ...now };
}
