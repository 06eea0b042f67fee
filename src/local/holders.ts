// Holders in this machine's own words: services, containers, processes and folders.

import { CONTAINER_ENGINE } from "../core/pod/origin";
import { keyOf } from "../core/pod/record";
import { describeClaim, meetsAny } from "../core/ports/claim";
import { describeHold } from "../core/rules/host-ports";
import { abridge } from "../core/text";
import type { Claim, Conflict, Result } from "../core/values";
import type { LocalListener } from "../host/listeners";
import { commandOf, folderOf } from "../host/processes";
import { KIND_ANNOTATION } from "../manifest/kubernetes/pod-schema";
import type { StoredPod } from "../protocol/schemas";
import type { Machine, Survey } from "./machine";
import { ownerOf } from "./owner";

export interface LocalHolder {
  kind: "service" | "command" | "claim" | "container" | "process";
  name: string;
  pid?: number;
  command?: string;
  container?: string;
  folder?: string;
}

export function ofListener({ container, pid, process }: LocalListener): LocalHolder {
  if (container) {
    const name = container.pod ?? container.name;
    return { kind: "container", name, container: name, folder: container.compose?.folder };
  }
  const details = pid === undefined ? {} : { pid, command: commandOf(pid), folder: folderOf(pid) };
  return { kind: "process", name: process ?? "of another user", ...details };
}

/** Undefined for a real pod. */
export function ofClaim(
  pod: StoredPod,
  port: Claim,
  { listeners }: Survey,
): LocalHolder | undefined {
  const [owner, name] = [ownerOf(pod), keyOf(pod.metadata)];
  const listener = listeners.find(({ socket }) => meetsAny([socket], [port]));
  const seen = listener && ofListener(listener);
  if (owner?.service) return { ...seen, kind: "service", name, folder: owner.folder };
  if (owner)
    return {
      pid: owner.process?.pid,
      command: owner.command,
      ...seen,
      kind: "command",
      name,
      folder: owner.folder,
    };
  if (pod.status.source === CONTAINER_ENGINE) return { ...seen, kind: "container", name };
  return pod.metadata.annotations?.[KIND_ANNOTATION] === "PortClaim"
    ? { ...seen, kind: "claim", name }
    : undefined;
}

function describeConflict({ holder, freePort, ...port }: Conflict, survey: Survey): string {
  const pod = survey.pods.find(({ metadata }) => metadata.uid === holder.uid);
  const listener =
    holder.kind === "Listener" && survey.listeners.find(({ socket }) => meetsAny([socket], [port]));
  const local = pod ? ofClaim(pod, port, survey) : listener && ofListener(listener);
  const hold = local
    ? `${pod ? "held" : "in use"} by ${local.kind} ${local.name}${local.pid ? ` (pid ${local.pid})` : ""}${local.folder ? ` in ${local.folder}` : ""}`
    : describeHold(holder);
  const hint = freePort === undefined ? "" : `; ${freePort} is free`;
  return `host port ${describeClaim(port)} is ${hold}${hint}`;
}

/** Why a claim was not granted. */
export async function explain(
  { message = "", conflicts }: Result,
  machine: Machine | undefined,
): Promise<string> {
  if (!machine) return message;
  if (conflicts.length === 0) return message.replace(/^pod /, "claim ");
  const survey = await machine.survey(conflicts);
  return abridge([...new Set(conflicts.map((each) => describeConflict(each, survey)))], 5, "; ");
}
