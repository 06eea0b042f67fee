// What is remembered of a checkout's stack between runs, outside the user's tree.

import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../core/digest";
import type { Claim } from "../../core/values";
import { listState, readState, statePath, writeState } from "../../host/state";
import type { Addresses } from "./addresses";

/** An earlier release wrote only `alias` and `ports`. */
export interface Remembered {
  folder?: string;
  gitFolder?: string;
  /** The name that Compose gives it. With `given`, that is the one of `-p`. */
  project?: string;
  given?: boolean;
  /** The name that it runs under, since that one is another checkout's. */
  alias?: string;
  /** A checkout whose volumes it had before checkouts were kept apart. */
  sharesWith?: string;
  services?: string[];
  /** For each fixed name, by `keyOfFixed`, whether this checkout has a variant of its own. */
  apart?: Record<string, boolean>;
  /** By `keyOfSlot`: the first port that each was last picked, and the picks that are in force. */
  ports?: Record<string, number>;
  moved?: Record<string, number>;
  /** It is a linked worktree, and has been remapped. */
  remap?: boolean;
  engine?: string;
  /** These are as of the last `up`. */
  usedIn?: string;
  flags?: string[];
  files?: string[];
  usedAt?: number;
  published?: Claim[];
  exports?: Record<string, string>;
  addresses?: Addresses;
  /** Its folder is gone, and it is only kept to find its containers and volumes. */
  pruned?: boolean;
}

export function nameOf({ alias, project = "" }: Remembered): string {
  return alias ?? project;
}

export class Memory {
  private readonly file: string;

  private constructor(private readonly folder: string) {
    this.file = join(folder, "state.json");
  }

  static of(checkout: string, project: string, given = false): Memory {
    const key = given ? [checkout, project, "-p"] : [checkout, project];
    return new Memory(statePath("compose", digest(JSON.stringify(key))));
  }

  static all(): Memory[] {
    return listState("compose").map((name) => new Memory(statePath("compose", name)));
  }

  /** One for each set of files, since a shell may have it in COMPOSE_FILE. An earlier release had no `key`. */
  override(key?: unknown): string {
    return join(
      this.folder,
      key ? `override-${digest(JSON.stringify(key)).slice(0, 8)}.yaml` : "override.yaml",
    );
  }

  read(): Remembered {
    return readState(this.file) ?? {};
  }

  /** An earlier release has run the stack from here. */
  get isFromBefore(): boolean {
    return existsSync(this.file) && this.read().folder === undefined;
  }

  update(changes: Remembered): void {
    writeState(this.file, { ...this.read(), ...changes });
  }

  forget(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** The stacks whose folders exist. */
export function livingStacks(): (Remembered & { folder: string })[] {
  return Memory.all().flatMap((memory) => {
    const { folder, ...rest } = memory.read();
    return folder && existsSync(folder) ? { ...rest, folder } : [];
  });
}
