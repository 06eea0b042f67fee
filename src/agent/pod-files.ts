// A pod's volumes of ConfigMaps and Secrets, and its logins. They are on disk, so that it starts
// after a reboot, and in a folder that only root may enter. A mount does not pass through that folder.

import * as fs from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { type Bundle, entriesOf, mapContainers } from "../core/config/bundle";
import { referencesOfVolume } from "../core/config/references";
import { bytesOfValue } from "../core/config/schema";
import { at, type JsonObject, objectsIn } from "../core/json";
import { ifPossible } from "../host/errors";
import { writeWhole } from "../host/write-whole";
import type { Pull } from "./logins";

/** No volume can have this name. */
const PULLS = ".pulls.json";

export class PodFiles {
  private readonly root: string;

  constructor(out: string) {
    // A kubelet skips names that start with a dot.
    this.root = resolve(out, ".portledger");
  }

  /** Returns the spec with the files' folders for its volumes. */
  write(uid: string, spec: JsonObject, bundle: Bundle, pulls: readonly Pull[]): JsonObject {
    const own = inside(this.root, uid);
    const makeOwn = (): void => {
      fs.mkdirSync(own, { recursive: true, mode: 0o700 });
      fs.chmodSync(this.root, 0o700);
    };
    if (pulls.length > 0) {
      makeOwn();
      writeWhole(join(own, PULLS), JSON.stringify(pulls), 0o600);
    }
    const group = at(spec.securityContext, "fsGroup");
    const written = new Set<unknown>();
    const volumes = objectsIn(spec.volumes).map((volume) => {
      const references = referencesOfVolume(volume);
      if (references.length === 0) return volume;
      makeOwn();
      const path = inside(own, `${volume.name}`);
      makeFolder(path);
      for (const reference of references)
        for (const { key, value } of entriesOf(reference, bundle)) {
          const file = inside(path, reference.target || key);
          const { mode = 0 } = reference;
          makeFolder(dirname(file));
          writeWhole(file, bytesOfValue(value), typeof group === "number" ? mode | 0o440 : mode);
          if (typeof group === "number") fs.chownSync(file, -1, group);
        }
      written.add(volume.name);
      return { name: volume.name, hostPath: { path, type: "Directory" } };
    });
    if (written.size === 0) return spec;
    return mapContainers({ ...spec, volumes }, ({ volumeMounts, ...container }) => ({
      ...container,
      volumeMounts:
        volumeMounts &&
        objectsIn(volumeMounts).map((mount) =>
          written.has(mount.name) ? { ...mount, readOnly: true } : mount,
        ),
    }));
  }

  /** Of a spec that `write` has returned. */
  areThere({ volumes }: JsonObject): boolean {
    return objectsIn(volumes)
      .map((volume) => `${at(volume, "hostPath", "path")}`)
      .every((path) => !path.startsWith(this.root + sep) || fs.existsSync(path));
  }

  pulls(uid: string): Pull[] {
    return ifPossible(() => JSON.parse(fs.readFileSync(join(this.root, uid, PULLS), "utf8"))) ?? [];
  }

  uids(): string[] {
    return ifPossible(() => fs.readdirSync(this.root)) ?? [];
  }

  removeAll(): void {
    fs.rmSync(this.root, { recursive: true, force: true });
  }

  remove(uid: string): void {
    fs.rmSync(join(this.root, uid), { recursive: true, force: true });
  }
}

/** The service has checked these names, but root is about to write there. */
function inside(folder: string, name: string): string {
  const path = resolve(folder, name);
  if (path.startsWith(folder + sep)) return path;
  throw new Error("one of its files would be outside its own folder");
}

/** For any user of the container, whatever the umask. */
function makeFolder(path: string): void {
  if (fs.existsSync(path)) return;
  makeFolder(dirname(path));
  fs.mkdirSync(path);
  fs.chmodSync(path, 0o755);
}
