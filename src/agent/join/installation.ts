// What `join` has written on a host. Nothing else is ever overwritten or removed.

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { digest } from "../../core/digest";
import { jsonOrNothing } from "../../core/json";
import { ifPossible, reasonOf, UsageError } from "../../host/errors";
import { writeWhole } from "../../host/write-whole";
import { ENVIRONMENT, HOME, type HostFile } from "./files";

const RECORD = `${HOME}/joined.json`;

const recordSchema = z.object({
  url: z.string(),
  node: z.string(),
  invitation: z.string(),
  /** By path, the digest of each text that it was given. */
  files: z.record(z.string().startsWith("/"), z.array(z.string())),
  /** Those that it has made, the outermost first. */
  folders: z.array(z.string().startsWith("/")),
});
type Joined = z.output<typeof recordSchema>;

export class Installation {
  readonly root: string;
  joined: Joined | undefined;

  /** With `given`, it is not this machine that is set up, and nothing is started or stopped. */
  constructor(readonly given: string | undefined) {
    if (given === "") throw new UsageError("--root is empty");
    this.root = resolve(given ?? "/");
    if (!fs.existsSync(this.at(RECORD))) return;
    this.joined = recordSchema.safeParse(jsonOrNothing(this.read(RECORD) ?? "")).data;
    if (!this.joined)
      throw new UsageError(`${this.at(RECORD)} is damaged, or was not written by portledger join`);
  }

  at(path: string): string {
    return join(this.root, path);
  }

  read(path: string): string | undefined {
    return ifPossible(() => fs.readFileSync(this.at(path), "utf8"));
  }

  token(): string | undefined {
    return /^PORTLEDGER_TOKEN=(\S+)$/m.exec(this.read(ENVIRONMENT) ?? "")?.[1];
  }

  stateOf(path: string): "absent" | "own" | "edited" | "foreign" {
    if (!fs.lstatSync(this.at(path), { throwIfNoEntry: false })) return "absent";
    const known = this.joined?.files[path];
    if (!known) return "foreign";
    return known.includes(digest(this.read(path) ?? "")) ? "own" : "edited";
  }

  requireWritable(path: string): void {
    let folder = dirname(this.at(path));
    while (!fs.existsSync(folder)) folder = dirname(folder);
    try {
      fs.accessSync(folder, fs.constants.W_OK);
    } catch (error) {
      throw new UsageError(`cannot write in ${folder}: ${reasonOf(error)}; run it as root`);
    }
  }

  /** The record first, so that `leave` knows of all that a crash may leave behind. */
  install(
    terms: Pick<Joined, "url" | "node" | "invitation">,
    files: readonly HostFile[],
    folders: readonly [path: string, mode: number][],
  ): void {
    const joined = { files: {}, folders: [], ...this.joined, ...terms } as Joined;
    const make = (path: string, mode = 0o755): void => {
      if (fs.existsSync(this.at(path))) return;
      if (path !== "/") make(dirname(path));
      fs.mkdirSync(this.at(path), { mode, recursive: true });
      if (path !== "/" && !joined.folders.includes(path)) joined.folders.push(path);
    };
    for (const [path, mode] of folders) make(path, mode);
    for (const { path, text } of files) {
      make(dirname(path));
      joined.files[path] = [...(joined.files[path] ?? []), digest(text)];
    }
    writeWhole(this.at(RECORD), `${JSON.stringify(joined, null, 2)}\n`, 0o644);
    this.joined = joined;
    for (const { path, text, mode } of files) writeWhole(this.at(path), text, mode);
  }

  /** A folder stays if something else is in it. */
  uninstall(paths: readonly string[]): void {
    for (const path of [...paths, RECORD]) fs.rmSync(this.at(path), { force: true });
    for (const path of this.joined?.folders.toReversed() ?? [])
      ifPossible(() => fs.rmdirSync(this.at(path)));
  }

  systemctl(...args: string[]): void {
    if (this.given !== undefined) return;
    try {
      execFileSync("systemctl", ["--quiet", ...args], { stdio: ["ignore", "ignore", "inherit"] });
    } catch {
      throw new UsageError(`systemctl ${args.join(" ")} has failed; mend that, and run this again`);
    }
  }
}
