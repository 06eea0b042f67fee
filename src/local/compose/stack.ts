// One checkout of a Compose project on one node: its containers, and its pods in the ledger.

import pMap from "p-map";
import { type Client, collect } from "../../client/client";
import { isGone, unlessMissing } from "../../client/errors";
import { pollUntil } from "../../client/time";
import { digest } from "../../core/digest";
import { portSet } from "../../core/ports/port-index";
import type { Decision, HeldPort } from "../../core/values";
import { ifPossible } from "../../host/errors";
import { isElsewhere } from "../../host/listeners";
import { tell } from "../../host/terminal";
import { namespaceOf, toLabel } from "../../manifest/compose/names";
import { KIND_ANNOTATION, PORTS_ANNOTATION } from "../../manifest/kubernetes/pod-schema";
import type { StoredPod } from "../../protocol/schemas";
import { Memory } from "./memory";
import type { Compose, ProjectContainer } from "./program";

const SOURCE = "compose";
const OWNER_ANNOTATION = "portledger/checkout";
/** An agent reports every 2 seconds that the containers' sockets have closed. */
const RELEASE_MS = 6_000;

interface Owner {
  project: string;
  folder: string;
  service: string;
}

export class Stack {
  /** What Compose is told to call it. */
  name: string;
  readonly memory: Memory;
  /** Those that are wanted, as of the last `look`. */
  pods: StoredPod[] = [];
  containers: ProjectContainer[] = [];
  private readonly folder: string;

  constructor(
    readonly compose: Compose,
    readonly client: Client,
    readonly node: string,
    private readonly ownName: string,
  ) {
    this.folder = compose.folder;
    this.memory = new Memory(this.folder, ownName);
    this.name = this.memory.read().alias ?? ownName;
  }

  get namespace(): string {
    return namespaceOf(this.name);
  }

  /** For Compose, if it is to use another name than it would. */
  get alias(): string | undefined {
    return this.name === this.ownName ? undefined : this.name;
  }

  /** `apply` may have admitted the project. */
  get source(): string {
    return this.pods[0]?.status.source ?? SOURCE;
  }

  /** To Compose, two checkouts of one name are one project, and each would replace the other's containers. */
  async look(): Promise<void> {
    this.containers = this.compose.containers(this.name);
    // With -p, the user says that it is that project, wherever it was started.
    const findOther = (folders: (string | undefined)[]): string | undefined =>
      this.compose.givenName
        ? undefined
        : folders.find((folder) => isElsewhere(folder, this.folder));
    // First by the containers, so that `down` spares the other checkout even while the service is away.
    this.yieldTo(
      findOther(
        this.containers.map(({ Labels }) => /project\.working_dir=([^,]*)/.exec(Labels)?.[1]),
      ),
    );
    const live =
      (await collect(this.client.pods(this.node, { live: true })).catch(unlessMissing)) ?? [];
    const ownPods = (): StoredPod[] =>
      live.filter(
        ({ metadata, status }) =>
          metadata.namespace === this.namespace &&
          status.state !== "Terminating" &&
          metadata.annotations?.[KIND_ANNOTATION] === "ComposeService",
      );
    const owners = ownPods().flatMap((pod) => ownerOf(pod) ?? []);
    this.yieldTo(
      findOther(owners.map(({ folder }) => folder)) ??
        owners.find(({ project }) => project !== this.name)?.folder,
    );
    this.pods = ownPods();
  }

  private yieldTo(other: string | undefined): void {
    if (other === undefined || this.alias) return;
    this.name = `${this.ownName}-${digest(this.folder + this.ownName).slice(0, 6)}`;
    this.memory.update({ alias: this.name });
    tell(
      `note: the project ${this.ownName} is up from ${other}, so this checkout is ${this.name}; -p ${this.ownName} would take that one over`,
    );
    this.containers = this.compose.containers(this.name);
  }

  manifest(name: string, service: string, requests: readonly object[]): object {
    const owner: Owner = { project: this.name, folder: this.folder, service };
    const annotations = {
      [KIND_ANNOTATION]: "ComposeService",
      [OWNER_ANNOTATION]: JSON.stringify(owner),
      [PORTS_ANNOTATION]: requests.length > 0 ? requests : undefined,
    };
    return {
      kind: "Pod",
      metadata: { namespace: this.namespace, name, annotations },
      spec: { containers: [{ name: "service", image: "compose" }] },
    };
  }

  /** All or none. Without pods of ours it replaces nothing, so that a checkout which races for the name loses cleanly. */
  admit(
    items: readonly object[],
    options: { dryRun?: boolean; adopt?: boolean } = {},
  ): Promise<Decision> {
    return this.client.admit(
      this.node,
      { kind: "List", items },
      { ...options, source: this.source, atomic: true, replace: this.pods.length > 0 },
    );
  }

  /** Replicas are told apart by their count alone, since Compose may skip a number. */
  containerOf(
    pod: StoredPod,
    among: readonly ProjectContainer[] = this.containers,
  ): ProjectContainer | undefined {
    const service = ownerOf(pod)?.service;
    const own = among.filter((each) =>
      service === undefined
        ? pod.metadata.name.replace(/-\d+$/, "") === toLabel(each.Service).replace(/-\d+$/, "")
        : each.Service === service,
    );
    const stem = toLabel(own[0]?.Service ?? "");
    return own[Number(/^-(\d+)$/.exec(pod.metadata.name.slice(stem.length))?.[1] ?? 1) - 1];
  }

  /** With `wait`, it returns once their ports are free for others, or it is no use to wait. */
  async release(pods: readonly StoredPod[], wait = false): Promise<void> {
    const { client, node } = this;
    const remove = ({ metadata: { namespace, name, uid } }: StoredPod): Promise<unknown> =>
      client.deletePod({ node, namespace, name, uid }).catch((error) => {
        if (!isGone(error)) throw error;
      });
    await pMap(pods, remove, { concurrency: 8 });
    const uids = new Set<unknown>(pods.map(({ metadata }) => metadata.uid));
    const ports = portSet(pods.flatMap(({ status }) => status.ports));
    const lingers = (held: HeldPort): boolean =>
      uids.has(held.holder.uid) ||
      (held.holder.kind === "Listener" && ports.conflicting(held, 1).length > 0);
    const areFree = async (isLate: boolean): Promise<true | undefined> =>
      isLate || !(await collect(client.ports(node))).some(lingers) || undefined;
    if (wait && pods.length > 0) await pollUntil(areFree, { timeoutMs: RELEASE_MS, pauseMs: 200 });
  }
}

function ownerOf({ metadata }: StoredPod): Owner | undefined {
  return ifPossible(() => JSON.parse(`${metadata.annotations?.[OWNER_ANNOTATION]}`));
}

export function serviceOf(pod: StoredPod): string {
  return ownerOf(pod)?.service ?? pod.metadata.name;
}
