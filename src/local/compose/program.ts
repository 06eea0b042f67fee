// The user's own Compose.

import { spawn, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { LIMITS } from "../../core/limits";
import { compareText } from "../../core/text";
import { Engine } from "../../host/engine";
import { dockerAddress, socketOf } from "../../host/engine-address";
import { EXIT, ifPossible, UsageError } from "../../host/errors";
import { identityOf } from "../../host/files/read";
import { exitOf } from "../../host/tied-process";
import type { CommandLine } from "./command-line";
import { type Config, configSchema, type ProjectContainer, readListed } from "./config";
import { ProjectFiles } from "./project-files";

/** Compose has failed, and has said why. */
export class ComposeFailure extends Error {
  constructor(
    readonly exitCode: number,
    readonly said: string,
  ) {
    super(said.trim().split("\n").at(-1));
  }
}

/** What is added to the user's command line. */
export interface Invocation {
  project?: string;
  override?: string;
  variables?: Record<string, string>;
  /** In place of what follows the command. */
  rest?: string[];
}

const NAME_FLAGS = ["-p", "--project-name"];
const FILE_FLAGS = ["-f", "--file"];

export class Compose {
  readonly files: ProjectFiles;
  /** The engine's socket, or its address if it is on another machine. */
  readonly engine: string;
  readonly isLocal: boolean;
  private readonly program = findProgram();
  /** For `-f -`, which is read more than once. */
  private readonly input: Buffer | undefined;

  constructor(readonly line: CommandLine) {
    this.files = new ProjectFiles(line);
    this.input = this.files.paths.includes("-") ? readFileSync(0) : undefined;
    const address = dockerAddress({
      host: line.global("-H", "--host").at(-1),
      context: line.global("-c", "--context").at(-1),
    });
    const socket = socketOf(address);
    this.isLocal = socket !== undefined;
    this.engine = socket ? identityOf(socket) : address;
  }

  get folder(): string {
    return this.files.folder;
  }

  get givenName(): string | undefined {
    return this.line.global(...NAME_FLAGS).at(-1);
  }

  /** With `services`, those and what they depend on. */
  config(services: readonly string[] = [], flags: readonly string[] = [], variables = {}): Config {
    const printed = this.ask(
      [
        ...this.line.globalsWithout("--dry-run"),
        ...flags,
        "config",
        "--format",
        "json",
        ...services,
      ],
      variables,
    );
    const { data } = configSchema.safeParse(ifPossible(() => JSON.parse(printed)));
    if (!data)
      throw new UsageError(
        "cannot read what `compose config --format json` prints; Compose 2.24.4 or later is needed",
      );
    return data;
  }

  /** With the services of every profile, unless one of those cannot be read. */
  wholeConfig(variables = {}, active?: Config): Config {
    const all = this.files.hasProfiles
      ? ifPossible(() => this.config([], ["--profile", "*"], variables))
      : undefined;
    return all ?? active ?? this.config([], [], variables);
  }

  /** Stopped ones too, but not those of `run`. From the engine itself where it can, which is far quicker. */
  async containers(project: string): Promise<ProjectContainer[]> {
    const found = this.isLocal
      ? await new Engine(this.engine).containers(project).catch(() => undefined)
      : undefined;
    const globals = this.line.globalsWithout(...NAME_FLAGS, ...FILE_FLAGS, "--dry-run");
    if (!found)
      return readListed(this.ask([...globals, "-p", project, "ps", "--all", "--format", "json"]));
    return found
      .sort((a, b) => compareText(a.name, b.name))
      .flatMap(({ name, compose, state, ports }) =>
        compose
          ? {
              ...compose,
              name,
              state,
              ports: /^(exited|created|stopped)$/.test(state) ? [] : ports,
            }
          : [],
      );
  }

  /** Undefined where they cannot be listed. */
  async volumes(project: string): Promise<string[] | undefined> {
    return this.isLocal
      ? new Engine(this.engine).volumesOf(project).catch(() => undefined)
      : undefined;
  }

  /** Runs the user's command, and returns its exit code. */
  async run({
    project,
    override,
    variables,
    rest = this.line.rest,
  }: Invocation = {}): Promise<number> {
    const { line, input, files } = this;
    // With -f, Compose would no longer read the `.env` that has named the files.
    const byFlag = override && line.global(...FILE_FLAGS).length > 0;
    const listed = override &&
      !byFlag && { COMPOSE_FILE: [...files.paths, override].join(files.separator) };
    const [program = "", ...args] = [
      ...this.program,
      ...line.globalsWithout(...(project ? NAME_FLAGS : [])),
      ...(project ? ["-p", project] : []),
      ...(byFlag ? ["-f", override] : []),
      ...(line.command === undefined ? [] : [line.command, ...rest]),
    ];
    const child = spawn(program, args, {
      stdio: [input ? "pipe" : "inherit", "inherit", "inherit"],
      env: { ...process.env, ...variables, ...listed },
    });
    child.stdin?.on("error", () => {}).end(input);
    const forward = (signal: NodeJS.Signals): void => {
      // A terminal sends Ctrl-C to both, and a second one would kill the containers.
      if (signal !== "SIGINT" || !process.stderr.isTTY) child.kill(signal);
    };
    const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
    for (const name of signals) process.on(name, forward);
    const code = await exitOf(child);
    for (const name of signals) process.off(name, forward);
    return code;
  }

  private ask(args: readonly string[], variables = {}): string {
    const [program = "", ...all] = [...this.program, ...args];
    const { status, stdout, stderr } = spawnSync(program, all, {
      input: this.input ?? "",
      encoding: "utf8",
      maxBuffer: LIMITS.offlineBytes,
      env: { ...process.env, ...variables },
    });
    if (status !== 0) throw new ComposeFailure(status ?? EXIT.failed, stderr ?? "");
    return stdout;
  }
}

function findProgram(): string[] {
  const works = ([program = "", ...args]: string[]): boolean =>
    spawnSync(program, [...args, "version"], { stdio: "ignore" }).status === 0;
  const found = [["docker", "compose"], ["docker-compose"]].find(works);
  if (!found) throw new UsageError("neither `docker compose` nor `docker-compose` is installed");
  return found;
}
