// What each checkout has on this machine, for `ls`.

import { existsSync } from "node:fs";
import { groupBy } from "../core/collections";
import { keyOf } from "../core/pod/record";
import { compareText } from "../core/text";
import type { Claim } from "../core/values";
import { socketOf } from "../host/engine-address";
import { branchOf } from "../host/git";
import { readEngines } from "../host/listeners";
import { hasEnded } from "../host/processes";
import { KIND_ANNOTATION } from "../manifest/kubernetes/pod-schema";
import { Memory, nameOf, type Remembered } from "./compose/memory";
import type { Survey } from "./machine";
import { ownerOf } from "./owner";
import { rememberedRuns } from "./run/memory";

export interface Entry {
  kind: "compose" | "run" | "claim";
  /** The project, the command or the claim. */
  name: string;
  folder?: string;
  branch?: string;
  ports: Claim[];
  /** `unknown` if its engine cannot be asked. */
  state: "running" | "stopped" | "folder gone" | "unknown" | "held";
}

export async function listEntries({ pods }: Survey): Promise<Entry[]> {
  const remembered = Memory.all().map((memory) => memory.read());
  // Only the ledger knows of a stack that an earlier release or another user has started.
  const claimed = groupBy(pods, (pod) =>
    JSON.stringify([ownerOf(pod)?.folder, ownerOf(pod)?.project]),
  );
  const unremembered = [...claimed.values()].flatMap((group): Remembered[] => {
    const { folder, project, engine } = (group[0] && ownerOf(group[0])) ?? {};
    const published = group.flatMap((pod) =>
      pod.status.ports.map((port) => ({ ...port, name: ownerOf(pod)?.service })),
    );
    const isKnown = remembered.some(
      (each) => each.published && each.folder === folder && nameOf(each) === project,
    );
    return project && !isKnown ? [{ folder, project, engine, published }] : [];
  });
  const stacks = [...remembered, ...unremembered].filter(
    ({ published, pruned }) => published && !pruned,
  );
  const { containers, read } = await readEngines(
    remembered.flatMap(({ engine }) => socketOf(engine ?? "") ?? []),
  );
  const stateOf = (stack: Remembered): Entry["state"] => {
    if (
      containers.some(
        ({ compose, state }) => compose?.project === nameOf(stack) && state === "running",
      )
    )
      return "running";
    return stack.engine && !read.has(stack.engine) ? "unknown" : "stopped";
  };
  const entries: Entry[] = [
    ...stacks.map(
      (stack): Entry => ({
        kind: "compose",
        name: nameOf(stack),
        folder: stack.folder,
        ports: stack.published ?? [],
        state: stateOf(stack),
      }),
    ),
    ...rememberedRuns().map(
      ([, { folder, command, ports, process }]): Entry => ({
        kind: "run",
        name: command,
        folder,
        ports,
        state: hasEnded(process) ? "stopped" : "running",
      }),
    ),
    ...pods
      .filter(
        (pod) =>
          !ownerOf(pod) &&
          pod.metadata.annotations?.[KIND_ANNOTATION] === "PortClaim" &&
          pod.status.state !== "Waiting",
      )
      .map(
        ({ metadata, status }): Entry => ({
          kind: "claim",
          name: keyOf(metadata),
          ports: status.ports,
          state: "held",
        }),
      ),
  ];
  return entries
    .map((entry): Entry => {
      const { folder } = entry;
      return folder && !existsSync(folder)
        ? { ...entry, state: "folder gone" }
        : { ...entry, branch: folder && branchOf(folder) };
    })
    .sort(
      (a, b) =>
        compareText(a.folder ?? "~", b.folder ?? "~") ||
        compareText(a.kind, b.kind) ||
        compareText(a.name, b.name),
    );
}
