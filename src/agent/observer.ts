import { readFileSync } from "node:fs";
import type { HostReport, StoredPod } from "../client";
import { referencesOf } from "../core/config/references";
import type { JsonObject } from "../core/json";
import { LIMITS } from "../core/limits";
import { keyOf } from "../core/pod/record";
import { hostAddress } from "../host/address";
import type { Container } from "../host/engine";
import { reasonOf } from "../host/errors";
import { toReported, withContainers } from "../host/listeners";
import { SocketTable } from "../host/sockets";
import { allocatableOf } from "./capacity";
import type { Kubelet } from "./kubelet";
import { podsWithProcesses } from "./pod-processes";
import { type HostPod, lastReported, type Processes, withStopping } from "./stopping";

export interface ObserverFlags {
  /** It writes the kubelet's pods. */
  feeds?: boolean;
  address?: string;
  pickupTimeout: number;
  reporter: string;
}

export type Warning = { reason: string; message: string };
export type Observation = Omit<HostReport, "observedAt" | "warnings"> & { warnings: Warning[] };

const DEFAULT_RUNTIME = "/run/containerd/containerd.sock";

const SECRETS_READABLE: Warning = {
  reason: "SecretsReadable",
  message:
    "the kubelet's read-only port shows every local user the variables that pods have from Secrets; set readOnlyPort to 0, and give the agent a client certificate, as portledger join does",
};

function hasSecretVariable({ spec, status }: StoredPod): boolean {
  const references = status.served ? referencesOf(spec) : [];
  return references.some((each) => each.kind === "Secret" && each.as === "variable");
}

/** They are read only if a pod has just started, or is stopping. */
function processesBeside(kubelet: Kubelet, listeners: Observation["listeners"] = []): Processes {
  let uids: Set<string> | undefined;
  const port = Number(kubelet.url.port);
  return {
    has(uid) {
      uids ??= podsWithProcesses();
      return uids.has(uid);
    },
    seesKubelet: listeners.some(
      ({ hostPort, process }) => hostPort === port && process === "kubelet",
    ),
  };
}

/** Looks at the host. A part that it cannot read is left out, with a warning, and never as empty. */
export class Observer {
  private readonly sockets = new SocketTable();
  /** As they were last reported. */
  pods: HostPod[] | undefined;
  private config: JsonObject | undefined;
  private lastSeen = new Map<string, number>();

  constructor(
    private readonly flags: ObserverFlags,
    private readonly kubelet: Kubelet | undefined,
  ) {}

  /** Where the kubelet has its images pulled, once its settings are known. */
  imageSocket(): string | undefined {
    if (!this.config) return undefined;
    const { imageServiceEndpoint, containerRuntimeEndpoint } = this.config;
    const endpoint = imageServiceEndpoint || containerRuntimeEndpoint || DEFAULT_RUNTIME;
    return `${endpoint}`.replace(/^unix:\/\//, "");
  }

  /** `ledger` is the node's live pods as the service has them. */
  async observe(
    ledger: readonly StoredPod[],
    containers: readonly Container[],
  ): Promise<Observation> {
    const warnings: Warning[] = [];
    const attempt = async <T>(
      reason: string,
      what: string,
      read: () => T | Promise<T>,
    ): Promise<T | undefined> => {
      try {
        return await read();
      } catch (error) {
        warnings.push({
          reason,
          message: `cannot read ${what}: ${reasonOf(error)}; what was last reported stands`,
        });
        return undefined;
      }
    };
    const { kubelet } = this;
    const { address, reporter, feeds } = this.flags;
    const listed =
      kubelet &&
      (await attempt("KubeletUnreadable", `the kubelet at ${kubelet.url.origin}`, () =>
        kubelet.pods(),
      ));

    // A kubelet reads its settings only when it starts.
    if (!listed) this.config = undefined;
    else
      this.config ??= await attempt("KubeletUnreadable", "the kubelet's settings", () =>
        kubelet.config(),
      );
    const ephemeral = await attempt("HostUnreadable", "the ephemeral range", () =>
      readFileSync("/proc/sys/net/ipv4/ip_local_port_range", "utf8")
        .trim()
        .split(/\s+/)
        .map(Number),
    );
    const [first = 0, last = 0] = ephemeral ?? [];
    // If there are too many, those in the ephemeral range matter least.
    const listeners = (
      await attempt("HostUnreadable", "the host's sockets", async () =>
        withContainers(await this.sockets.listeners(), containers).map(toReported),
      )
    )?.sort(
      (a, b) =>
        Number(a.hostPort >= first && a.hostPort <= last) -
          Number(b.hostPort >= first && b.hostPort <= last) || a.hostPort - b.hostPort,
    );
    if (listeners?.splice(LIMITS.listenersPerNode).length) {
      const message = `the host has over ${LIMITS.listenersPerNode} listening sockets; the rest are not guarded`;
      warnings.push({ reason: "TooManyListeners", message });
    }
    if (listed) {
      const before = this.pods ?? lastReported(ledger, reporter);
      this.pods = withStopping(before, listed, Date.now(), processesBeside(kubelet, listeners));
      warnings.push(...this.notPickedUp(ledger, listed));
      const isOpen = kubelet.url.protocol === "http:" || this.config?.readOnlyPort;
      if (isOpen && ledger.some(hasSecretVariable)) warnings.push(SECRETS_READABLE);
    }
    return {
      pods: listed && this.pods,
      listeners,
      ephemeralPorts: ephemeral && `${first}-${last}`,
      allocatable: kubelet && !this.config ? undefined : allocatableOf(this.config),
      address: address ?? hostAddress(),
      feeds: feeds || undefined,
      warnings,
    };
  }

  private notPickedUp(ledger: readonly StoredPod[], listed: readonly HostPod[]): Warning[] {
    const uids = new Set(listed.map(({ metadata }) => metadata.uid));
    const { pickupTimeout, feeds } = this.flags;
    const settings = feeds ? "its staticPodPath" : "its staticPodURL, its token";
    // After a reboot, the wait starts when the pod was lost, and not at its grant.
    const present = new Set(this.pods?.map(({ metadata }) => metadata.uid));
    this.lastSeen = new Map(
      ledger.map(({ metadata: { uid }, status }) => [
        uid,
        present.has(uid) ? Date.now() : (this.lastSeen.get(uid) ?? Date.parse(status.since)),
      ]),
    );
    return ledger
      .filter(
        ({ metadata, status }) =>
          status.served && status.state === "Granted" && !uids.has(metadata.uid),
      )
      .filter(
        ({ metadata }) =>
          Date.now() - (this.lastSeen.get(metadata.uid) ?? 0) > pickupTimeout * 1000,
      )
      .map(({ metadata }) => ({
        reason: "NotPickedUp",
        message: `the kubelet has not picked up pod ${keyOf(metadata)} (uid ${metadata.uid}) in ${pickupTimeout} s; check ${settings} and its log`,
      }));
  }
}
