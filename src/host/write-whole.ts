import * as fs from "node:fs";
import { dirname, join } from "node:path";

/** Whole or not at all, also after a power cut, and with exactly this mode. */
export function writeWhole(file: string, content: string | Uint8Array, mode: number): void {
  // A kubelet skips names that start with a dot, and no key of a Secret starts with two.
  const draft = join(dirname(file), `..portledger-${process.pid}`);
  try {
    fs.rmSync(draft, { force: true });
    fs.writeFileSync(draft, content, { flag: "wx", mode: 0o600, flush: true });
    fs.chmodSync(draft, mode);
    fs.renameSync(draft, file);
  } finally {
    fs.rmSync(draft, { force: true });
  }
  if (process.platform === "win32") return;
  const folder = fs.openSync(dirname(file), "r");
  try {
    fs.fsyncSync(folder);
  } finally {
    fs.closeSync(folder);
  }
}
