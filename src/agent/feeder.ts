// Writes the node's pods into the kubelet's static pod folder. A pod leaves it only when the service
// says so, so a host that starts while it is cut off runs what it had.

import { ApiError, type Client } from "../client";
import { causeOf } from "../client/errors";
import { withVariables } from "../core/config/bundle";
import { without } from "../core/pick-fields";
import { keyOf } from "../core/pod/record";
import { reasonOf } from "../host/errors";
import type { Feed, WrittenPod } from "../protocol/agent";
import { pullsOf, withPulledImages } from "./logins";
import type { Warning } from "./observer";
import { FED_ANNOTATION, type OutFile, readOutFolder, removePod, writePod } from "./out-folder";
import { PodFiles } from "./pod-files";
import { podsWithProcesses } from "./pod-processes";
import { Puller } from "./puller";
import type { HostPod } from "./stopping";

export interface FeederFlags {
  node: string;
  out: string;
  once?: boolean;
}

export class Feeder {
  /** Why the service gives nothing for now. */
  held: string | undefined;
  private readonly files: PodFiles;
  private readonly puller: Puller;
  private faults: Warning[] = [];
  /** What the last sync that left nothing undone was about. */
  private synced: string | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private next: Promise<void> | undefined;

  constructor(
    private readonly client: Client,
    private readonly flags: FeederFlags,
    imageSocket: () => string | undefined,
  ) {
    this.files = new PodFiles(flags.out);
    this.puller = new Puller(imageSocket, () => void (flags.once || this.syncSoon()));
  }

  get warnings(): Warning[] {
    return [...this.faults, ...this.puller.warnings()];
  }

  /** After a report. `onHost` are the pods that the kubelet has, or is stopping. */
  async run(revision: number, onHost: readonly HostPod[] = []): Promise<void> {
    const state = (): string => JSON.stringify([revision, this.written().map(this.describe)]);
    if (this.synced !== state()) {
      await this.sync();
      if (this.flags.once && (await this.puller.settled())) await this.sync();
      const isDone = !this.held && this.faults.every(({ reason }) => reason === "PodUnknown");
      this.synced = isDone ? state() : undefined;
    }
    const uids = new Set(this.written().map(({ pod }) => pod.metadata.uid));
    for (const uid of uids)
      this.puller.retry(
        uid,
        () => this.files.pulls(uid),
        onHost.find((pod) => pod.metadata.uid === uid),
      );
    // A container that is stopping still reads its files.
    for (const { metadata } of onHost) uids.add(metadata.uid);
    const left = this.files.uids().filter((uid) => !uids.has(uid));
    const running = left.length > 0 ? podsWithProcesses() : undefined;
    for (const uid of left) if (!running?.has(uid)) this.files.remove(uid);
  }

  /** The next round syncs, whatever has changed. */
  forget(): void {
    this.synced = undefined;
  }

  /** If it fails, the next round meets the same trouble, and tells of it. */
  syncSoon(): void {
    this.forget();
    this.sync().catch(() => this.forget());
  }

  /** One at a time, and all who ask meanwhile share the next. */
  private sync(): Promise<void> {
    this.next ??= this.last.then(() => {
      this.next = undefined;
      return this.exchange();
    });
    this.last = this.next.catch(() => {});
    return this.next;
  }

  private async exchange(): Promise<void> {
    const { node, out } = this.flags;
    const faults: Warning[] = [];
    /** They are given as written, so that they do not fill every answer. */
    const passedOver = new Map<string, WrittenPod>();
    for (let more = true; more; ) {
      const written = readOutFolder(out, FED_ANNOTATION);
      const told = [...Array.from(written.values(), this.describe), ...passedOver.values()];
      const feed = await this.client.feed(node, told).catch((error) => {
        if (!(error instanceof ApiError) || causeOf(error) !== "HeldBack") throw error;
        this.held = error.message;
      });
      if (!feed) return;
      this.held = undefined;
      // Removals first, so that a port is given up before it is asked for again.
      for (const [name, file] of written) {
        const { uid } = file.pod.metadata;
        if (feed.remove.includes(uid) && written.delete(name)) removePod(name, file);
        if (feed.unknown.includes(uid) && !feed.more) {
          const message = `the service does not know pod ${name} (uid ${uid}), so it stays; apply it again, or remove ${file.path}`;
          faults.push({ reason: "PodUnknown", message });
        }
      }
      for (const each of feed.write) {
        const { metadata } = each.pod;
        try {
          if (this.write(each, written.get(keyOf(metadata)))) continue;
        } catch (error) {
          const message = `cannot write pod ${keyOf(metadata)}: ${reasonOf(error)}`;
          faults.push({ reason: "ManifestUnwritten", message });
        }
        passedOver.set(metadata.uid, { ...this.describe({ pod: each.pod }), tag: each.tag });
      }
      more = feed.more;
    }
    this.faults = faults;
    this.puller.keepOnly([
      ...this.written().map(({ pod }) => pod.metadata.uid),
      ...passedOver.keys(),
    ]);
  }

  /** False while its images are being pulled. */
  private write(
    { pod, tag, bundle }: Feed["write"][number],
    existing: OutFile | undefined,
  ): boolean {
    const { metadata } = pod;
    if (existing && existing.pod.metadata.uid !== metadata.uid)
      throw new Error("the host has another version of it, which the service does not know");
    // The ledger has judged these. A kubelet without a master knows no labels, and would refuse the pod.
    let spec = without(pod.spec, "nodeSelector affinity");
    if (bundle) {
      const values = JSON.parse(bundle);
      const pulls = pullsOf(spec, values);
      if (!existing && !this.puller.hasTried(metadata.uid, pulls)) return false;
      spec = withPulledImages(withVariables(spec, values), pulls);
      spec = this.files.write(metadata.uid, spec, values, pulls);
    }
    const annotations = { ...metadata.annotations, [FED_ANNOTATION]: tag };
    writePod(
      this.flags.out,
      metadata,
      { ...pod, metadata: { ...metadata, annotations }, spec },
      existing,
    );
    return true;
  }

  private written(): OutFile[] {
    return [...readOutFolder(this.flags.out, FED_ANNOTATION).values()];
  }

  private readonly describe = ({
    pod,
    origin,
  }: Pick<OutFile, "pod"> & { origin?: string }): WrittenPod => {
    const { namespace, name, uid, creationTimestamp } = pod.metadata;
    const tag = this.files.areThere(pod.spec) ? origin : undefined;
    return { namespace, name, uid, createdAt: Date.parse(creationTimestamp), tag };
  };
}
