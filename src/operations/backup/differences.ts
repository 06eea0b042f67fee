// Where a backup is not what the hosts run, as far as their agents have told this installation.

import { type Client, collect } from "../../client";
import { isBadNode, unlessMissing } from "../../client/errors";
import { isServed, isWanted, keyOf } from "../../core/pod/record";
import type { PodRecord } from "../../core/pod/schema";
import type { StoredNode, StoredPod } from "../../protocol/schemas";
import type { Part } from "./format";

type Saved = Pick<PodRecord, "namespace" | "name" | "uid"> & {
  served: boolean;
  isReplica: boolean;
};

export class Differences {
  readonly lines: string[] = [];
  /** The uids of all that the hosts run. */
  readonly running = new Set<string>();
  private readonly saved = new Map<string, Saved[]>();
  private readonly hosts = new Set<string>();

  note(part: Part): void {
    if (part.kind !== "Node") return;
    const pods = this.saved.get(part.name) ?? [];
    for (const { record } of part.part.pods) {
      const { namespace, name, uid, workload } = record;
      if (isWanted(record))
        pods.push({
          namespace,
          name,
          uid,
          served: isServed(record),
          isReplica: workload !== undefined,
        });
    }
    this.saved.set(part.name, pods);
    if (part.part.marks?.podReporters?.length) this.hosts.add(part.name);
  }

  /** With `only`, other nodes are passed over. */
  async compare(client: Client, only: ReadonlySet<string> | undefined): Promise<void> {
    const heard = (await collect(client.nodes())).filter(
      ({ metadata, status }) => status.kubelet === "reported" && (only?.has(metadata.name) ?? true),
    );
    for (const node of heard) {
      const pods = await collect(client.pods(node.metadata.name, { live: true })).catch((error) =>
        isBadNode(error) ? undefined : unlessMissing(error),
      );
      if (pods) this.compareNode(node, pods);
    }
    for (const node of this.hosts)
      this.lines.push(
        `${node}: its host has not reported here, so what it runs is not known; it gets no manifest until it has`,
      );
  }

  private compareNode({ metadata: { name: node }, status }: StoredNode, pods: StoredPod[]): void {
    this.hosts.delete(node);
    const saved = this.saved.get(node) ?? [];
    const [uids, names] = [new Set(saved.map(({ uid }) => uid)), new Set(saved.map(keyOf))];
    const strays = new Set(status.behind);
    const running = pods.filter((pod) => pod.status.state === "Running");
    const runningNames = new Set<string>();
    for (const {
      metadata,
      status: { served },
    } of running) {
      const key = keyOf(metadata);
      this.running.add(metadata.uid);
      runningNames.add(key);
      if (uids.has(metadata.uid) || !(served || strays.has(key))) continue;
      const what = names.has(key)
        ? "in another version than the backup has"
        : "and the backup lacks it";
      const then = served
        ? ""
        : ", and the node stays Behind until you apply it again or delete it";
      this.lines.push(`${node}: pod ${key} runs, ${what}; it runs on${then}`);
    }
    for (const pod of saved.filter((each) => each.served && !runningNames.has(keyOf(each))))
      this.lines.push(
        `${node}: pod ${keyOf(pod)} is in the backup, and does not run; ${pod.isReplica ? "it is left to its workload" : "it would be started"}`,
      );
  }
}
