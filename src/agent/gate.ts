// Syncs a folder of manifests as the source `file`, and writes out only what is admitted.

import type { Client, StoredPod } from "../client";
import { sleep } from "../client/time";
import { canonicalJson } from "../core/json";
import { FILE_SOURCE } from "../core/pod/origin";
import { keyOf } from "../core/pod/record";
import { ifPossible, reasonOf, systemError } from "../host/errors";
import { KIND_ANNOTATION } from "../manifest/kubernetes/pod-schema";
import { asStaticPod, type StaticPod } from "../protocol/static-pod";
import { type Folder, fingerprint, readFolder } from "./in-folder";
import type { Warning } from "./observer";
import { ORIGIN_ANNOTATION, type OutFile, readOutFolder, removePod, writePod } from "./out-folder";
import { forPodman, ledgerNameOf } from "./podman";

/** An editor that saves in several steps is done by then. */
const SETTLE_MS = 1_000;

export interface GateFlags {
  node: string;
  manifests: string;
  out: string;
  adopt?: boolean;
  /** Without one, it may be Podman that reads the folder. */
  kubelet?: string;
  containers?: string[];
}

export interface Gated {
  /** What an operator has to mend on the host. */
  faults: Warning[];
  refusals: string[];
}

export class Gate {
  private read: { fingerprint: string; folder: Folder } | undefined;
  private synced: { state: string; gated: Gated } | undefined;

  constructor(
    private readonly client: Client,
    private readonly flags: GateFlags,
  ) {}

  /** Calls the service only if the folders or the ledger's `revision` have changed. */
  async run(revision: number, livePods: () => Promise<StoredPod[]>): Promise<Gated> {
    const { manifests, out } = this.flags;
    let folder: Folder;
    let written: Map<string, OutFile>;
    try {
      folder = await this.settled();
      written = readOutFolder(out);
    } catch (error) {
      const message = `cannot read ${systemError(error).path ?? manifests}: ${reasonOf(error)}; the pods stay as they are`;
      return { faults: [{ reason: "ManifestsUnreadable", message }], refusals: [] };
    }
    const state = JSON.stringify([
      this.read?.fingerprint,
      revision,
      Array.from(written.values(), ({ text }) => text),
    ]);
    if (this.synced?.state === state) return this.synced.gated;
    const gated = await this.sync(folder, written, livePods);
    // A file that could not be written is tried again.
    const done = gated.faults.every(({ reason }) => reason !== "ManifestUnwritten");
    this.synced = done ? { state, gated } : undefined;
    return gated;
  }

  written(): StaticPod[] {
    return Array.from(
      ifPossible(() => readOutFolder(this.flags.out).values()) ?? [],
      ({ pod }) => pod,
    );
  }

  private async settled(): Promise<Folder> {
    const { manifests } = this.flags;
    const seen = fingerprint(manifests);
    if (this.read?.fingerprint === seen) return this.read.folder;
    const folder = readFolder(manifests);
    await sleep(SETTLE_MS);
    if (fingerprint(manifests) === seen) this.read = { fingerprint: seen, folder };
    if (!this.read) throw new Error("its files are still changing");
    return this.read.folder;
  }

  private async sync(
    { pods, broken }: Folder,
    written: Map<string, OutFile>,
    livePods: () => Promise<StoredPod[]>,
  ): Promise<Gated> {
    const { node, out, adopt, kubelet, containers } = this.flags;
    const wanted = new Map<string, object>(pods);
    // A broken file keeps its last pods: as the ledger has them, or else as they were written.
    const last = new Map<string, [origin: unknown, pod: object]>();
    for (const [name, { origin, pod }] of written)
      last.set(name, [origin, { ...pod, metadata: { ...pod.metadata, ...ledgerNameOf(pod) } }]);
    for (const pod of broken.size > 0 ? (await livePods()).filter(isGated) : []) {
      const origin = annotation(pod, ORIGIN_ANNOTATION);
      // Under another uid, the ledger may have an older version than the one that runs.
      const { uid = pod.metadata.uid } = written.get(keyOf(pod.metadata))?.pod.metadata ?? {};
      if (origin && uid === pod.metadata.uid)
        last.set(keyOf(pod.metadata), [origin, { ...pod, status: undefined }]);
    }
    // One that had no pods may be any file under a new name.
    const origins = new Set(Array.from(last.values(), ([origin]) => origin));
    const keepAll = [...broken.keys()].some((file) => !origins.has(file));
    for (const [name, [origin, pod]] of last)
      if (!pods.has(name) && (keepAll || broken.has(`${origin}`))) wanted.set(name, pod);
    const items = [...wanted.values()];
    const { results } = await this.client.sync(
      node,
      FILE_SOURCE,
      { kind: "List", items },
      { adopt },
    );

    const faults = Array.from(broken, ([file, why]) => ({
      reason: "ManifestUnreadable",
      message: `${keepAll ? "no pod is removed" : "its pods stay"} until ${file} is mended: ${why}`,
    }));
    // Removals first, so that a port is given up before it is asked for again.
    const ended = new Set(results.filter(({ state }) => state === "Ended").map(keyOf));
    for (const [name, file] of written)
      if (!wanted.has(name) || ended.has(name)) removePod(name, file);
    const uids = new Set(results.flatMap(({ uid, admitted }) => (admitted ? [uid] : [])));
    const live = await livePods();
    const stopping = new Set<unknown>(
      live.flatMap(({ metadata, status }) => (status.state === "Terminating" ? metadata.uid : [])),
    );
    const names = new Map(
      [...written]
        .filter(([name]) => wanted.has(name) && !ended.has(name))
        .map(([name, { pod }]) => [pod.metadata.name, name]),
    );
    for (const pod of live) {
      if (!uids.has(pod.metadata.uid) || annotation(pod, KIND_ANNOTATION)) continue;
      const existing = written.get(keyOf(pod.metadata));
      const plain = asStaticPod(pod);
      if (existing && names.get(existing.pod.metadata.name) === keyOf(pod.metadata))
        names.delete(existing.pod.metadata.name);
      const next = kubelet ? plain : forPodman(plain, names, existing?.pod);
      // Unless an engine is known to read it, a file that was written for a kubelet is left as it is.
      const forms = containers ? [next] : [next, plain];
      // A ledger that lost its data issues new uids, and that alone should restart nothing.
      const stays =
        existing &&
        !stopping.has(existing.pod.metadata.uid) &&
        forms.some((form) => isSameButForUid(existing.pod, form));
      names.set((stays ? existing.pod : next).metadata.name, keyOf(pod.metadata));
      if (stays) continue;
      try {
        writePod(out, pod.metadata, next, existing);
      } catch (error) {
        faults.push({
          reason: "ManifestUnwritten",
          message: `cannot write pod ${keyOf(pod.metadata)}: ${reasonOf(error)}`,
        });
      }
    }
    const refused = results.filter(({ admitted }) => !admitted);
    return {
      faults,
      refusals: refused.map((each) => `pod ${keyOf(each)} is refused: ${each.message}`),
    };
  }
}

function isSameButForUid(...pods: [StaticPod, StaticPod]): boolean {
  const [a, b] = pods.map((pod) =>
    canonicalJson({ ...pod, metadata: { ...pod.metadata, uid: null, creationTimestamp: null } }),
  );
  return a === b;
}

function isGated({ status }: StoredPod): boolean {
  return status.source === FILE_SOURCE && status.state !== "Terminating";
}

function annotation({ metadata }: StoredPod, key: string): unknown {
  return metadata.annotations?.[key];
}
