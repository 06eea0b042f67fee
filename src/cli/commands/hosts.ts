import { repeatable, type Subcommand, seconds } from "../arguments";

export function addHostCommands(program: Subcommand): void {
  program
    .command("invite")
    .description("print the line with which one host joins")
    .option("--node <name>", "its node; by default a new one of the host's name")
    .option("--label <key=value>", "a label for the node; may be repeated", repeatable)
    .option("--ttl <time>", "how long the invitation is good for", seconds, 3600)
    .option("--url <url>", "where the host reaches the service, if not as this machine does")
    .prints("text", "json")
    .examples("portledger invite --node vm-1 --label zone=a")
    .loads(async () => (await import("../../operations/invite")).invite);

  program
    .command("join")
    .description("make this machine a host: set up its kubelet and its agent, and start them")
    .argument("<invitation...>", "as portledger invite prints it")
    .option("--node <name>", "the node's name, if the invitation has none")
    .option("--dry-run", "check, and say what it would write")
    .option("--root <dir>", "write the files under this folder, and start nothing")
    .loads(async () => (await import("../../agent/join/join")).join);

  program
    .command("leave")
    .description("undo join: stop this host's pods, delete its node, and remove the files")
    .option("--dry-run", "say what it would stop and remove")
    .option("--root <dir>", "as for join")
    .loads(async () => (await import("../../agent/join/leave")).leave);
}
