// The folder that the kubelet or Podman reads. Only files that the agent wrote are ever touched.

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { digest } from "../core/digest";
import { keyOf, type PodName } from "../core/pod/record";
import { log } from "../host/log";
import { writeWhole } from "../host/write-whole";
import type { StaticPod } from "../protocol/static-pod";
import { ledgerNameOf } from "./podman";

/** Names the input file that a pod came from, and marks its output file as the gate's. */
export const ORIGIN_ANNOTATION = "portledger/file";

/** Marks a pod that came from the service, and says in which state. */
export const FED_ANNOTATION = "portledger/fed";

const OUT_FILE = /^portledger_.*\.json$/;
const LONGEST_STEM = 200;

export interface OutFile {
  path: string;
  text: string;
  pod: StaticPod;
  origin: string;
}

/** Those that have the annotation `mark`, by the pod's name. */
export function readOutFolder(folder: string, mark = ORIGIN_ANNOTATION): Map<string, OutFile> {
  fs.mkdirSync(dirname(folder), { recursive: true });
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const files = new Map<string, OutFile>();
  for (const name of fs.readdirSync(folder).filter((each) => OUT_FILE.test(each))) {
    const path = join(folder, name);
    try {
      const text = fs.readFileSync(path, "utf8");
      const pod = JSON.parse(text);
      const origin = pod.metadata.annotations[mark];
      if (typeof origin === "string" && path === pathOf(folder, ledgerNameOf(pod)))
        files.set(keyOf(ledgerNameOf(pod)), { path, text, pod, origin });
    } catch {
      // Then it is not the agent's.
    }
  }
  return files;
}

export function writePod(
  folder: string,
  name: PodName,
  pod: StaticPod,
  existing: OutFile | undefined,
): void {
  const text = `${JSON.stringify(pod, null, 2)}\n`;
  const path = pathOf(folder, name);
  if (!existing && fs.existsSync(path))
    throw new Error(`${path} is in the way, and was not written by the agent`);
  writeWhole(path, text, 0o600);
  log("info", `wrote pod ${keyOf(name)} to ${path}`);
}

export function removePod(name: string, { path }: OutFile): void {
  fs.rmSync(path, { force: true });
  log("info", `removed pod ${name} from ${path}`);
}

function pathOf(folder: string, { namespace, name }: PodName): string {
  const stem = `${namespace}_${name}`;
  const short =
    stem.length > LONGEST_STEM ? `${stem.slice(0, LONGEST_STEM)}_${digest(stem)}` : stem;
  return join(folder, `portledger_${short}.json`);
}
