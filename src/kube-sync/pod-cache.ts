// The cluster's pods that want host ports, and all those that have no node yet.

import { plural } from "../core/text";
import { log } from "../host/log";
import { MIRROR_ANNOTATION } from "../manifest/kubernetes/existing-pod";

import type { Subscriber } from "./informer";
import { isOwnedBy, type KubePod, keyOfPod, numbersOf, ticketOf, trim, wantsPorts } from "./pods";
import { Recent } from "./recent";

/** Stands for the node of pods that have none yet. */
export const UNBOUND = "";

const MOST_STILLBORN = 1_000;

export class PodCache implements Subscriber<KubePod> {
  private readonly byUid = new Map<string, KubePod>();
  private readonly byNode = new Map<string, Set<string>>();
  /** By uid: the nodes on which a pod may have a lease that no report has confirmed. */
  private readonly leases = new Recent<Set<string>>();
  private readonly deleted = new Recent<true>();
  private readonly tickets = new Recent<true>();
  /** By the name of a StatefulSet's pod. */
  private readonly numbers = new Recent<Map<string, number>>();
  /** By node: pods that will never run there. They are reported as ended, which frees their leases. */
  private readonly stillborn = new Map<string, Set<KubePod>>();

  constructor(private readonly onChange: (node: string) => void) {}

  get size(): number {
    return [...this.byUid.values()].filter(wantsPorts).length;
  }

  nodes(): string[] {
    return [...this.byNode.keys()].filter((node) => node !== UNBOUND);
  }

  get(uid: string | undefined): KubePod | undefined {
    return this.byUid.get(uid ?? "");
  }

  podsOn(node: string): KubePod[] {
    return Array.from(this.byNode.get(node) ?? [], (uid) => this.byUid.get(uid) ?? {}).filter(
      wantsPorts,
    );
  }

  hasSeenTicket(id: string): boolean {
    return this.tickets.has(id);
  }

  formerNumbers(key: string): Map<string, number> | undefined {
    return this.numbers.get(key);
  }

  keep(listed: KubePod): KubePod | undefined {
    const pod = trim(listed);
    return wantsPorts(pod) || nodeOf(pod) === UNBOUND ? pod : undefined;
  }

  onList(pods: KubePod[]): void {
    const listed = new Set(pods.map(uidOf));
    for (const pod of this.byUid.values()) if (!listed.has(uidOf(pod))) this.remove(pod);
    for (const pod of pods) this.put(pod);
    log("info", `listed ${plural(this.size, "pod")} with host ports`);
  }

  onEvent(type: string, written: KubePod): void {
    const before = this.get(written.metadata?.uid);
    const pod = this.keep(written);
    if (pod) this.put(pod);
    const gone = type === "DELETED" || !pod ? (pod ?? before) : undefined;
    if (gone) this.remove(gone);
  }

  /** Its binding may yet fail, and the pod then go elsewhere. It may have gone while it was judged. */
  noteLease(pod: KubePod): void {
    if (!wantsPorts(pod)) return;
    const uid = uidOf(pod);
    this.leases.set(uid, (this.leases.get(uid) ?? new Set<string>()).add(nodeOf(pod)));
    const known = this.byUid.get(uid);
    if (this.deleted.has(uid)) this.endLeases(pod);
    else if (known && ![UNBOUND, nodeOf(pod)].includes(nodeOf(known)))
      this.endLeases(pod, nodeOf(known));
  }

  /** `send` says whether the service has taken it in. */
  async tell(node: string, send: (pods: KubePod[]) => Promise<boolean>): Promise<void> {
    const [pods, ended] = [this.podsOn(node), [...(this.stillborn.get(node) ?? [])]];
    if (!(await send([...pods, ...ended]))) return;
    for (const pod of pods) this.leases.delete(uidOf(pod));
    for (const pod of ended) this.stillborn.get(node)?.delete(pod);
    if (this.stillborn.get(node)?.size === 0) this.stillborn.delete(node);
  }

  private put(pod: KubePod): void {
    const [node, uid] = [nodeOf(pod), uidOf(pod)];
    const before = this.byUid.get(uid);
    if (JSON.stringify(before) === JSON.stringify(pod)) return;
    if (before) this.unfile(before);
    this.byUid.set(uid, pod);
    this.deleted.delete(uid);
    this.byNode.set(node, (this.byNode.get(node) ?? new Set<string>()).add(uid));
    const { id } = ticketOf(pod);
    if (id) this.tickets.set(id, true);
    if (isOwnedBy("StatefulSet", pod) && wantsPorts(pod))
      this.numbers.set(keyOfPod(pod), numbersOf(pod));
    if (node === UNBOUND) return;
    if (!before || nodeOf(before) === UNBOUND) {
      this.endLeases(pod, node);
      // A static pod runs on without its mirror.
      if (!pod.metadata?.annotations?.[MIRROR_ANNOTATION]) this.noteLease(pod);
    }
    this.onChange(node);
  }

  private remove(pod: KubePod): void {
    if (wantsPorts(pod)) this.deleted.set(uidOf(pod), true);
    this.unfile(pod);
    this.endLeases(pod);
    if (nodeOf(pod) !== UNBOUND) this.onChange(nodeOf(pod));
  }

  private endLeases(pod: KubePod, except?: string): void {
    for (const node of this.leases.get(uidOf(pod)) ?? []) {
      if (node === except) continue;
      const ended = this.stillborn.get(node) ?? new Set<KubePod>();
      // Past this many, the service has been away for longer than a lease lasts.
      if (ended.size < MOST_STILLBORN)
        ended.add({
          ...pod,
          status: { phase: "Succeeded", reason: except ? "BoundElsewhere" : "Deleted" },
        });
      this.stillborn.set(node, ended);
      this.onChange(node);
    }
    this.leases.delete(uidOf(pod));
  }

  private unfile(pod: KubePod): void {
    const uids = this.byNode.get(nodeOf(pod));
    if (uids?.delete(uidOf(pod)) && uids.size === 0) this.byNode.delete(nodeOf(pod));
    this.byUid.delete(uidOf(pod));
  }
}

function nodeOf({ spec }: KubePod): string {
  return spec?.nodeName || UNBOUND;
}

function uidOf({ metadata }: KubePod): string {
  return metadata?.uid ?? "";
}
