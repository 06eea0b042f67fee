// What is remembered of a checkout between runs, outside the user's tree.

import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../core/digest";
import { ifPossible, reasonOf, UsageError } from "../../host/errors";
import { stateFolder } from "../../host/local-service";

interface Remembered {
  /** The name that it runs under, since its own was another checkout's. */
  alias?: string;
  /** The first port of each pick. */
  ports?: Record<string, number>;
}

export class Memory {
  readonly override: string;
  private readonly folder: string;

  constructor(checkout: string, project: string) {
    this.folder = join(stateFolder(), "compose", digest(JSON.stringify([checkout, project])));
    this.override = join(this.folder, "override.yaml");
  }

  read(): Remembered {
    return (
      ifPossible(() => JSON.parse(readFileSync(join(this.folder, "state.json"), "utf8"))) ?? {}
    );
  }

  update(changes: Remembered): void {
    this.write(join(this.folder, "state.json"), JSON.stringify({ ...this.read(), ...changes }));
  }

  dropOverride(): void {
    rmSync(this.override, { force: true });
  }

  write(file: string, text: string): void {
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      writeFileSync(`${file}.${process.pid}`, text);
      renameSync(`${file}.${process.pid}`, file);
    } catch (error) {
      throw new UsageError(
        `cannot write ${file}: ${reasonOf(error)}; XDG_STATE_HOME names another place`,
      );
    }
  }
}
