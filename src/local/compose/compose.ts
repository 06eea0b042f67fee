// `portledger compose`: the user's own Compose, with its host ports claimed first.

import { existsSync } from "node:fs";
import { connect } from "../../host/connect";
import { EXIT, ifPossible, reasonOf } from "../../host/errors";
import { complain } from "../../host/terminal";
import { CommandLine } from "./command-line";
import { Memory } from "./memory";
import { Compose, ComposeFailure } from "./program";
import { Stack } from "./stack";
import { Up } from "./up";

const STARTING = ["up", "create", "watch", "run"];
const REMOVING = ["down", "rm"];
/** They read the project's ports, and start nothing that is not up. */
const WITH_OVERRIDE = ["config", "scale"];

export async function compose(
  args: string[],
  flags: { node: string; remap?: boolean },
): Promise<number> {
  const line = new CommandLine(args);
  const program = new Compose(line);
  const command = line.command ?? "";
  if (["", "version", "ls", "help"].includes(command) || line.has("--help", "-h"))
    return program.run();
  const stackOf = (name: string): Stack =>
    new Stack(program, connect(), line.node ?? flags.node, name);
  try {
    if (STARTING.includes(command)) {
      const config = program.config();
      return await new Up(
        stackOf(config.name),
        line,
        config,
        line.remap || flags.remap === true,
      ).run();
    }
    const name =
      program.givenName ??
      ifPossible(() => program.config().name) ??
      process.env.COMPOSE_PROJECT_NAME;
    if (!name) return await program.run();
    if (REMOVING.includes(command) && !line.has("--dry-run"))
      return await remove(program, name, stackOf);
    const memory = new Memory(program.folder, name);
    const override =
      WITH_OVERRIDE.includes(command) && existsSync(memory.override) ? memory.override : undefined;
    return await program.run({ project: memory.read().alias, override });
  } catch (error) {
    if (!(error instanceof ComposeFailure)) throw error;
    process.stderr.write(error.said);
    return error.exitCode;
  }
}

/** The containers go even while the service is away. */
async function remove(
  program: Compose,
  name: string,
  stackOf: (name: string) => Stack,
): Promise<number> {
  const memory = new Memory(program.folder, name);
  const look = async (): Promise<Stack> => {
    const stack = stackOf(name);
    await stack.look();
    return stack;
  };
  // It may turn out that the name is another checkout's.
  await look().catch(() => {});
  const code = await program.run({ project: memory.read().alias });
  try {
    const stack = await look();
    await stack.release(
      stack.pods.filter((pod) => !stack.containerOf(pod)),
      true,
    );
    if (stack.containers.length === 0) memory.dropOverride();
    return code;
  } catch (error) {
    complain("error", `the ports are not released: ${reasonOf(error)}; run this again`);
    return code || EXIT.failed;
  }
}
