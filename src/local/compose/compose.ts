// `portledger compose`: the user's own Compose, on this checkout's project, with its host ports claimed first.

import { setImmediate } from "node:timers/promises";
import { EXIT, reasonOf } from "../../host/errors";
import { checkoutOf } from "../../host/git";
import { type Connection, connectOrStart } from "../../host/private-service";
import { complain } from "../../host/terminal";
import { undoExports } from "../exports";
import { thisNodeName } from "../machine";
import { CommandLine } from "./command-line";
import type { Config } from "./config";
import { Identity, Refusal } from "./identity";
import { Memory } from "./memory";
import { Compose, ComposeFailure } from "./program";
import { Rendering } from "./rendering";
import { containersOf, Stack } from "./stack";
import { Up } from "./up";

const STARTING = ["up", "create", "watch", "run", "scale"];
const REMOVING = ["down", "rm"];
/** They work without an engine. */
const OFFLINE = ["config", "convert"];

export async function compose(
  args: string[],
  flags: { node: string; remap?: boolean },
): Promise<number> {
  undoExports();
  const line = new CommandLine(args);
  const command = line.command ?? "";
  if (["", "version", "ls", "help"].includes(command) || line.has("--help", "-h"))
    return new Compose(line).run();
  const starts = STARTING.includes(command);
  const connecting = starts || REMOVING.includes(command) ? connectOrStart() : undefined;
  connecting?.catch(() => {});
  // So that the service starts while Compose reads the project.
  await setImmediate();
  const program = new Compose(line);
  const stackOf = async (identity: Identity): Promise<Stack> =>
    new Stack(
      program,
      identity,
      (await (connecting ?? connectOrStart())).client,
      line.node ?? flags.node,
    );
  try {
    if (!starts) return await passOn(program, stackOf);
    const active = program.config(line.services);
    const config = wholeOf(program, active);
    const identity = new Identity(program, config);
    await identity.settle(!line.has("--dry-run"));
    return await new Up(
      await stackOf(identity),
      config,
      active,
      line.remap || flags.remap === true,
    ).run();
  } catch (error) {
    if (error instanceof Refusal) complain("refused", error.message);
    else if (error instanceof ComposeFailure) process.stderr.write(error.said);
    else throw error;
    return error instanceof Refusal ? EXIT.refused : error.exitCode;
  }
}

function wholeOf(program: Compose, active: Config): Config {
  const whole = program.wholeConfig({}, program.line.services.length > 0 ? undefined : active);
  const merged = <Key extends "services" | "networks" | "volumes">(key: Key): Config[Key] => ({
    ...active[key],
    ...whole[key],
  });
  return {
    name: whole.name,
    services: merged("services"),
    networks: merged("networks"),
    volumes: merged("volumes"),
  };
}

/** A command that starts nothing. The containers go even while the service is away. */
async function passOn(
  program: Compose,
  stackOf: (identity: Identity) => Promise<Stack>,
): Promise<number> {
  const { line } = program;
  const command = line.command ?? "";
  const removesVolumes = command === "down" && line.has("-v", "--volumes");
  let config: Config;
  try {
    config = program.wholeConfig();
  } catch (error) {
    // Compose can stop a project that it cannot read, but only its name tells whose it is.
    const known = Memory.all()
      .map((each) => each.read())
      .find(({ folder, given }) => folder === program.folder && !given);
    const name = program.givenName ?? known?.project;
    if (removesVolumes && !program.givenName) throw error;
    if (!name && checkoutOf(program.folder)?.worktree) throw error;
    if (!name) return program.run();
    const identity = new Identity(program, { name, services: {}, networks: {}, volumes: {} });
    const code = await program.run({ project: identity.known.alias });
    return REMOVING.includes(command) ? releaseAfter(code, () => stackOf(identity)) : code;
  }
  const identity = new Identity(program, config);
  await identity.settle(false);
  if (!OFFLINE.includes(command) && !identity.known.alias) await containersOf(program, identity);
  const [sharer] = removesVolumes && !program.givenName ? identity.sharers() : [];
  if (sharer)
    throw new Refusal(
      `${identity.name} shares its volumes with the checkout in ${sharer}, so nothing was removed; pass -p ${identity.name} to remove them for both, or run portledger compose down and portledger prune . in the second checkout to give it volumes of its own`,
    );
  const code = await program.run(
    new Rendering(program, config, identity, identity.known.moved ?? {}, false).invocation,
  );
  return REMOVING.includes(command) && !line.has("--dry-run")
    ? releaseAfter(code, () => stackOf(identity))
    : code;
}

async function releaseAfter(code: number, open: () => Promise<Stack>): Promise<number> {
  try {
    const stack = await open();
    await stack.look();
    await stack.release(stack.unused());
    return code;
  } catch (error) {
    complain("error", `the ports are not released: ${reasonOf(error)}; run this again`);
    return code || EXIT.failed;
  }
}

/** Settles the name and the ports of the project in the working directory, and starts nothing. */
export async function prepare(flags: readonly string[], { client }: Connection): Promise<void> {
  const program = new Compose(new CommandLine([...flags, "up"]));
  const config = program.wholeConfig();
  const identity = new Identity(program, config);
  await identity.settle(true);
  // Or its programs would reach the main checkout.
  const { length } = await containersOf(program, identity);
  if (identity.isLinked && (length === 0 || identity.known.remap)) {
    const stack = new Stack(program, identity, client, thisNodeName());
    await new Up(stack, config, { ...config, services: {} }, true).run(false);
  } else
    identity.update(
      new Rendering(program, config, identity, identity.known.moved ?? {}, true).toRemember(),
    );
}
