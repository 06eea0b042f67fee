// Which pods have a process on this host. A kubelet stops listing a pod when it is told to remove
// it, and has no public way to say when the pod's containers have ended.

import { readdirSync, readFileSync } from "node:fs";
import { ifPossible } from "../host/errors";

/** A kubelet mounts these files of the pod's own folder into each of its containers. */
const OWN_FILE = /^\d+ \d+ \S+ \S*?\/([^\s/]+)\/(?:etc-hosts|containers\/[^\s/]+\/[\da-f]+) /gm;
/** This covers the sandbox too. Under systemd the uid's hyphens are underscores. */
const POD_CGROUP = /[/-]pod([\da-f_-]{32,36})/g;

/** Their uids. Both files can be read by anyone. */
export function podsWithProcesses(proc = "/proc"): Set<string> {
  const uids = new Set<string>();
  const groups = new Set<string>();
  for (const pid of readdirSync(proc).filter((name) => /^\d+$/.test(name))) {
    const read = (file: string): string | undefined =>
      ifPossible(() => readFileSync(`${proc}/${pid}/${file}`, "latin1"));
    const group = read("cgroup");
    // Each container has a cgroup of its own, and a host's table of mounts may be long.
    const mounts = group && !groups.has(group) && read("mountinfo");
    if (!mounts) continue;
    groups.add(group);
    for (const [, uid = ""] of group.matchAll(POD_CGROUP)) uids.add(uid.replaceAll("_", "-"));
    for (const [, uid = ""] of mounts.matchAll(OWN_FILE)) uids.add(uid);
  }
  return uids;
}
