#!/usr/bin/env node
import { CommanderError } from "commander";
import { adviceFor } from "./cli/advice";
import { Subcommand } from "./cli/arguments";
import { addCheckCommand } from "./cli/commands/check";
import { addFleetCommands } from "./cli/commands/fleet";
import { addHostCommands } from "./cli/commands/hosts";
import { addCheckoutCommands, addClaimCommands } from "./cli/commands/ports";
import { addServiceCommands } from "./cli/commands/service";
import { addWorkloadCommands } from "./cli/commands/workloads";
import { ApiError } from "./client/errors";
import { codeOf, EXIT, systemError } from "./host/errors";
import { complain, printJson } from "./host/terminal";
import { VERSION } from "./protocol/version";

const program = new Subcommand("portledger")
  .description("Decides which workload may hold which host port on which machine.")
  .version(VERSION)
  .enablePositionalOptions()
  .showHelpAfterError("(--help shows the options)")
  .addHelpText("after", "\nExit codes: 0 fine, 1 refused, 2 bad input, no answer or a crash.")
  .exitOverride();

addCheckoutCommands(program.commandsGroup("Work on this machine:"));
addClaimCommands(program.commandsGroup("Hand out ports:"));
addCheckCommand(program.commandsGroup("Check files:"));
addFleetCommands(program.commandsGroup("Operate a fleet:"));
addHostCommands(program.commandsGroup("Add and remove hosts:"));
addWorkloadCommands(program.commandsGroup("Keep workloads up:"));
addServiceCommands(program.commandsGroup("Run the service and its helpers:"));
program.commandsGroup("Help:").helpCommand(true);

let wantsJson = false;
program.hook("preAction", (_, command) => {
  wantsJson = command.opts().output === "json";
});

function fail(error: unknown): void {
  process.exitCode =
    error instanceof CommanderError && error.exitCode === 0 ? EXIT.fine : EXIT.failed;
  if (error instanceof CommanderError) return;
  const { message = String(error) } = systemError(error);
  if (wantsJson && error instanceof ApiError) printJson(error.status);
  const advice = adviceFor(error);
  complain("error", advice ? `${message} (${advice})` : message);
}

process.on("uncaughtException", (error) => {
  fail(error);
  process.exit();
});
// A reader such as `head` may leave early; the exit code still has to tell the verdict.
process.stdout.on("error", (error) => {
  if (codeOf(error) !== "EPIPE") throw error;
});

await program.parseAsync().catch(fail);
