// SQLite needs room even to open a file. So once the disk is getting full, `serve` takes some of
// it, and gives that back when it is full. The Worker then refuses new pods, and the room keeps
// reads, `export`, renewals and reports going.

import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ifPossible } from "../host/errors";
import { DISK_FULL_FILE } from "../protocol/bindings";
import type { ForwardedLog } from "./forward-log";

const MiB = 1024 * 1024;
const GETTING_FULL_BYTES = 1024 * MiB;
const FULL_BYTES = MiB / 8;
const LARGEST_RESERVE_BYTES = 64 * MiB;
const LOOK_EVERY_MS = 250;

export function keepReserve(objectsFolder: string, log: ForwardedLog): void {
  const [reserve, marker] = [join(objectsFolder, "reserve"), join(objectsFolder, DISK_FULL_FILE)];
  const look = (): void => {
    const { bavail, bsize } = statfsSync(objectsFolder);
    const free = bavail * bsize;
    const givenBack = ifPossible(() => Number(readFileSync(marker, "utf8")));
    const held = statSync(reserve, { throwIfNoEntry: false })?.size;
    if (givenBack !== undefined) {
      if (free < givenBack + MiB) return;
      rmSync(marker);
      log.note("warning", "disk", "the disk has room again");
    } else if (free < FULL_BYTES) {
      // The marker before the room, so that no new pod takes it.
      writeFileSync(marker, "");
      rmSync(reserve, { force: true });
      log.note("error", "disk", "the disk of the data folder is full, so no new pod is taken");
      writeFileSync(marker, `${held ?? 0}`);
    } else if (held === undefined && free < GETTING_FULL_BYTES) {
      // Random, since a file system may compress.
      writeFileSync(reserve, randomBytes(Math.min(LARGEST_RESERVE_BYTES, Math.floor(free / 3))));
    }
  };
  ifPossible(look);
  setInterval(() => ifPossible(look), LOOK_EVERY_MS).unref();
}
