// The cluster's nodes, with the pools and reservations that their labels give them.

import type { Taint } from "../core/node";
import { type Labels, matchesLabels } from "../core/selectors";
import { addressAmong, type PortSettings } from "../manifest/kubernetes/node";
import type { Subscriber } from "./informer";
import { type PortRules, settingsBy } from "./port-rules";

export interface KubeNode {
  metadata?: { name?: string; resourceVersion?: string; labels?: Labels };
  spec?: { unschedulable?: boolean; taints?: (Omit<Taint, "value"> & { value?: string })[] };
  status?: { addresses?: { type: string; address: string }[] };
}

interface Listener {
  onList(): void;
  /** It has come or gone, or a report of it would differ. */
  onChange(name: string, exists: boolean): void;
}

export class NodeCache implements Subscriber<KubeNode> {
  readonly all = new Map<string, KubeNode>();
  /** That may not be permitted. */
  isListed = false;

  constructor(
    readonly rules: PortRules,
    private readonly listener: Listener,
  ) {}

  get hasRules(): boolean {
    return this.rules.pools.length + this.rules.reservations.length > 0;
  }

  settingsOf(name: string): PortSettings & { address?: string } {
    const { metadata, status } = this.all.get(name) ?? {};
    return {
      ...settingsBy(this.rules, (selector) => matchesLabels(selector, metadata?.labels ?? {})),
      address: addressAmong(status?.addresses ?? []),
    };
  }

  isRuled(name: string): boolean {
    const { portPools, reservedPorts } = this.settingsOf(name);
    return Object.keys(portPools ?? {}).length > 0 || Boolean(reservedPorts?.length);
  }

  keep({ metadata, spec, status }: KubeNode): KubeNode {
    return {
      metadata: { name: metadata?.name, labels: metadata?.labels },
      spec: { unschedulable: spec?.unschedulable, taints: spec?.taints },
      status: { addresses: status?.addresses },
    };
  }

  onList(nodes: KubeNode[]): void {
    const listed = new Set(nodes.map(({ metadata }) => metadata?.name));
    for (const [name, node] of this.all) if (!listed.has(name)) this.onEvent("DELETED", node);
    for (const node of nodes) this.onEvent("ADDED", node);
    this.isListed = true;
    this.listener.onList();
  }

  onEvent(type: string, node: KubeNode): void {
    const name = node.metadata?.name ?? "";
    const told = (): string => JSON.stringify([this.all.has(name), this.settingsOf(name)]);
    const before = told();
    if (type === "DELETED") this.all.delete(name);
    else this.all.set(name, this.keep(node));
    if (told() !== before) this.listener.onChange(name, this.all.has(name));
  }
}
