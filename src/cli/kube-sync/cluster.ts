// The cluster's pods that have host ports, and which of that the service has yet to be told.

export interface KubePod {
  metadata?: {
    name?: string;
    namespace?: string;
    uid?: string;
    annotations?: Record<string, string>;
  };
  spec?: {
    nodeName?: string;
    hostNetwork?: boolean;
    containers?: KubeContainer[];
    initContainers?: KubeContainer[];
  };
  status?: { phase?: string; reason?: string };
}

interface KubeContainer {
  name?: string;
  restartPolicy?: string;
  ports?: { hostPort?: number }[];
}

const KEPT_ANNOTATIONS = ["kubernetes.io/config.mirror", "portledger/ports"];

/** What the service needs of a pod; undefined if it has no host port. */
export function trim({ metadata = {}, spec = {}, status }: KubePod): KubePod | undefined {
  const { name, namespace, uid } = metadata;
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => KEPT_ANNOTATIONS.includes(key)),
  );
  const [containers = [], initContainers = []] = [spec.containers, spec.initContainers].map(
    (list = []) =>
      list
        .filter(({ ports }) => ports?.some(({ hostPort }) => hostPort))
        .map(({ name, restartPolicy, ports }) => ({ name, restartPolicy, ports })),
  );
  if (containers.length + initContainers.length === 0 && !annotations["portledger/ports"])
    return undefined;
  return {
    metadata: { name, namespace, uid, annotations },
    spec: { nodeName: spec.nodeName, hostNetwork: spec.hostNetwork, containers, initContainers },
    status: { phase: status?.phase, reason: status?.reason },
  };
}

/** Stands for the node of pods that have none yet. */
export const UNBOUND = "";

export class Cluster {
  /** By node and uid. */
  private readonly pods = new Map<string, Map<string, KubePod>>();
  /** Deleted before any report had them. They are reported as ended, which frees their leases. */
  private readonly stillborn = new Map<string, KubePod[]>();
  private readonly reported = new WeakSet<KubePod>();
  readonly changed = new Set<string>();

  /** After a full list. */
  replace(pods: readonly KubePod[]): void {
    this.touchAll();
    this.pods.clear();
    for (const pod of pods) this.put(pod);
    this.touchAll();
  }

  touchAll(): void {
    for (const node of this.pods.keys()) this.changed.add(node);
  }

  put(pod: KubePod): void {
    const [node, uid] = nodeAndUid(pod);
    const before = this.pods.get(node)?.get(uid);
    if (JSON.stringify(before) === JSON.stringify(pod)) return;
    if (before && this.reported.has(before)) this.reported.add(pod);
    this.pods.get(UNBOUND)?.delete(uid);
    this.pods.set(node, (this.pods.get(node) ?? new Map<string, KubePod>()).set(uid, pod));
    // The webhook has remembered an unbound one; if it was down, the next full round does.
    if (node !== UNBOUND) this.changed.add(node);
  }

  remove(pod: KubePod): void {
    const [node, uid] = nodeAndUid(pod);
    const before = this.pods.get(node)?.get(uid);
    this.pods.get(node)?.delete(uid);
    if (node === UNBOUND) return;
    this.changed.add(node);
    // A static pod runs on without its mirror.
    if (
      (before && this.reported.has(before)) ||
      pod.metadata?.annotations?.["kubernetes.io/config.mirror"]
    )
      return;
    const ended = { ...pod, status: { phase: "Succeeded", reason: "Deleted" } };
    this.stillborn.set(node, [...(this.stillborn.get(node) ?? []), ended]);
  }

  /** If `send` fails, the node counts as changed again. */
  async tell(node: string, send: (pods: KubePod[]) => Promise<unknown>): Promise<void> {
    const pods = [...(this.pods.get(node)?.values() ?? []), ...(this.stillborn.get(node) ?? [])];
    this.changed.delete(node);
    this.stillborn.delete(node);
    try {
      await send(pods);
    } catch (error) {
      this.changed.add(node);
      throw error;
    }
    for (const pod of pods) this.reported.add(pod);
    if (this.pods.get(node)?.size === 0) this.pods.delete(node);
  }
}

function nodeAndUid({ spec, metadata }: KubePod): [node: string, uid: string] {
  return [spec?.nodeName ?? UNBOUND, metadata?.uid ?? ""];
}
