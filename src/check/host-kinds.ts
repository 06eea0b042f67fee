import { keyFor } from "../core/budget";
import { groupBy } from "../core/collections";
import type { NodeSettings } from "../core/node";
import { emptyNode, type Occupancy } from "../core/occupancy";
import type { HoldingPod } from "../core/pod/holder";
import type { Demand, Requirement } from "../core/pod/schema";

export interface Host {
  occupancy: Occupancy;
  /** It stands for whichever node a pod selects, so pods that select apart do not meet on it. */
  standIn?: boolean;
}

export function newHost(node: NodeSettings, standIn = false): Host {
  return { occupancy: emptyNode(node), standIn };
}

/**
 * Sorts the nodes of a check into kinds that none of its pods could tell apart: the same settings,
 * as far as they are asked about, and the same pods so far. Only one of a kind need be judged.
 */
export class HostKinds {
  private readonly ids = new Map<string, number>();
  private readonly kinds = new Map<Host, number>();
  private readonly members = new Map<number, Set<Host>>();

  constructor(hosts: readonly Host[], demands: readonly Demand[]) {
    const terms = demands.flatMap(({ nodeTerms = [] }) => nodeTerms);
    const asked = [
      ...demands.flatMap(({ nodeSelector = [] }) => nodeSelector),
      ...terms.flatMap(({ labels }) => labels),
    ];
    const values = new Map(
      Array.from(
        groupBy(asked, ({ key }) => key),
        ([key, all]) => [key, mentioned(all)],
      ),
    );
    const names = mentioned(terms.flatMap(({ fields }) => fields));
    for (const host of hosts) {
      const { name, address: _, labels, ...rest } = host.occupancy.node;
      const seen =
        labels &&
        Object.entries(labels).flatMap(([key, value]) =>
          values.has(key) ? [[key, values.get(key)?.(value)]] : [],
        );
      this.join(host, [name && names(name), seen, rest, host.standIn]);
    }
  }

  get count(): number {
    return this.members.size;
  }

  of(host: Host): number | undefined {
    return this.kinds.get(host);
  }

  noteHold(host: Host, { demand, picked }: HoldingPod): void {
    const kind = this.kinds.get(host) ?? 0;
    const others = this.members.get(kind);
    if (others?.delete(host) && others.size === 0) this.members.delete(kind);
    this.join(host, [kind, { ...demand, nodeName: undefined }, picked]);
  }

  /** One node of each kind, and how many it stands for. */
  *examples(): Generator<[Host, number]> {
    for (const hosts of this.members.values()) {
      const [first] = hosts;
      if (first) yield [first, hosts.size];
    }
  }

  private join(host: Host, history: unknown): void {
    const key = keyFor(history);
    const kind = this.ids.get(key) ?? this.ids.size;
    this.ids.set(key, kind);
    this.kinds.set(host, kind);
    this.members.set(kind, (this.members.get(kind) ?? new Set<Host>()).add(host));
  }
}

/** Returns a function that makes all values alike which no requirement names or compares. */
function mentioned(requirements: readonly Requirement[]): (value: string) => string | null {
  const compared = requirements.some(({ operator }) => operator === "Gt" || operator === "Lt");
  const named = new Set(requirements.flatMap(({ values }) => values));
  return (value) => (compared || named.has(value) ? value : null);
}
