// The user's own Compose.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import * as z from "zod";
import { LIMITS } from "../../core/limits";
import { EXIT, ifPossible, UsageError } from "../../host/errors";
import { filesIn } from "../../host/files/compose";
import { identityOf } from "../../host/files/read";
import { exitCodeOf } from "../../host/tied-process";
import type { CommandLine } from "./command-line";

const portSchema = z.looseObject({
  target: z.number(),
  published: z.coerce.string().optional(),
  host_ip: z.string().optional(),
  protocol: z.string().optional(),
});
const configSchema = z.object({
  name: z.string(),
  services: z
    .record(
      z.string(),
      z.object({
        ports: z.array(portSchema).nullish(),
        network_mode: z.string().optional(),
        scale: z.number().optional(),
        deploy: z.object({ replicas: z.number().optional() }).nullish(),
      }),
    )
    .default({}),
});
const containerSchema = z.object({
  Name: z.string(),
  Service: z.string(),
  State: z.string(),
  Labels: z.string().catch(""),
  Publishers: z.array(z.object({ PublishedPort: z.number(), Protocol: z.string() })).nullish(),
});

export type Config = z.output<typeof configSchema>;
export type ConfigPort = z.output<typeof portSchema>;
export type ProjectContainer = z.output<typeof containerSchema>;

/** Compose has failed, and has said why. */
export class ComposeFailure extends Error {
  constructor(
    readonly exitCode: number,
    readonly said: string,
  ) {
    super(said.trim().split("\n").at(-1));
  }
}

const NAME_FLAGS = ["-p", "--project-name"];
const FILE_FLAGS = ["-f", "--file"];

export class Compose {
  private readonly program = findProgram();
  /** For `-f -`, which is read more than once. */
  private readonly input: Buffer | undefined;

  constructor(private readonly line: CommandLine) {
    this.input = line.global(...FILE_FLAGS).includes("-") ? readFileSync(0) : undefined;
  }

  /** The files that Compose would find by itself, if it is given none. */
  get files(): string[] {
    const given = this.line.global(...FILE_FLAGS);
    if (given.length > 0) return given;
    const envFile = this.line.global("--env-file");
    const flags = { envFile: envFile.length > 0 ? envFile : undefined };
    for (let folder = resolve(this.givenFolder ?? "."); ; folder = dirname(folder)) {
      const files = filesIn(folder, flags);
      if (files.length > 0 || folder === dirname(folder)) return files;
    }
  }

  get folder(): string {
    return identityOf(resolve(this.givenFolder ?? dirname(this.files[0] ?? "-")));
  }

  get givenName(): string | undefined {
    return this.line.global(...NAME_FLAGS).at(-1);
  }

  /** With `services`, those and what they depend on. */
  config(services: readonly string[] = []): Config {
    const printed = this.ask([
      ...this.line.globalsWithout("--dry-run"),
      "config",
      "--format",
      "json",
      ...services,
    ]);
    const { data } = configSchema.safeParse(ifPossible(() => JSON.parse(printed)));
    if (!data)
      throw new UsageError(
        "cannot read what `compose config --format json` prints; Compose 2.24.4 or later is needed",
      );
    return data;
  }

  /** Stopped ones too, but not those of `run`. */
  containers(project: string): ProjectContainer[] {
    const globals = this.line.globalsWithout(...NAME_FLAGS, "--dry-run");
    const lines = this.ask([...globals, "-p", project, "ps", "--all", "--format", "json"])
      .split("\n")
      .filter(Boolean);
    const all = z.array(containerSchema).parse(lines.flatMap((line) => JSON.parse(line)));
    return all.filter(({ Labels }) => !Labels.includes("com.docker.compose.oneoff=True"));
  }

  /** Runs the user's command, and returns its exit code. */
  async run({ project, override }: { project?: string; override?: string } = {}): Promise<number> {
    const { line, input } = this;
    const [program = "", ...args] = [
      ...this.program,
      ...line.globalsWithout(...(project ? NAME_FLAGS : []), ...(override ? FILE_FLAGS : [])),
      ...(project ? ["-p", project] : []),
      ...(override ? [...this.files, override].flatMap((file) => ["-f", file]) : []),
      ...(line.command === undefined ? [] : [line.command, ...line.rest]),
    ];
    const child = spawn(program, args, {
      stdio: [input ? "pipe" : "inherit", "inherit", "inherit"],
    });
    child.stdin?.on("error", () => {}).end(input);
    const forward = (signal: NodeJS.Signals): void => {
      // A terminal sends Ctrl-C to both, and a second one would kill the containers.
      if (signal !== "SIGINT" || !process.stderr.isTTY) child.kill(signal);
    };
    const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
    for (const name of signals) process.on(name, forward);
    const [code, signal] = await once(child, "exit");
    for (const name of signals) process.off(name, forward);
    return code ?? exitCodeOf(signal);
  }

  private get givenFolder(): string | undefined {
    return this.line.global("--project-directory", "--workdir").at(-1);
  }

  private ask(args: readonly string[]): string {
    const [program = "", ...all] = [...this.program, ...args];
    const { status, stdout, stderr } = spawnSync(program, all, {
      input: this.input ?? "",
      encoding: "utf8",
      maxBuffer: LIMITS.offlineBytes,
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
