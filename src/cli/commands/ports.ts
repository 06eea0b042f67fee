import { Option } from "commander";
import { repeatable, type Subcommand, seconds, thisNode } from "../arguments";

function claiming(command: Subcommand, needsPort: boolean): Subcommand {
  return command
    .addOption(thisNode("the node whose ports these are"))
    .addOption(
      new Option(
        "--port <request>",
        "NAME[=PORT[-LAST]][/tcp+udp][,count=N][,pool=POOL][,ip=IP]; may be repeated",
      )
        .argParser(repeatable)
        .makeOptionMandatory(needsPort),
    )
    .option("--pool <pool>", "a pool's name or a range, for picks that name none")
    .option("-n, --namespace <name>", "the claim's namespace", "default")
    .option("--wait", "queue until the ports are free");
}

export function addCheckoutCommands(program: Subcommand): void {
  claiming(program.command("run"), false)
    .description("run a command on a port of its own, which is the same next time")
    .argument("<command...>", "gets PORT, or with --port each port as PORTLEDGER_PORT_<NAME>")
    .option("--env <name>", "the variable for the first port, in place of PORT")
    .option("--name <name>", "the claim's name; by default from the folder and the command")
    .option("--ttl <time>", "how long the lease outlasts a crash", seconds, 60)
    .passThroughOptions()
    .examples(
      "portledger run npm run dev",
      "portledger run --port http --port debug -- sh -c 'exec ./server --port $PORTLEDGER_PORT_HTTP'",
    )
    .loads(async () => (await import("../../local/run/run")).run);

  program
    .command("compose")
    .description("run Docker Compose on this checkout's own project and ports")
    .argument("[args...]", "as for docker compose")
    .addOption(thisNode("the node whose ports these are"))
    .option("--remap", "move the ports that are taken, and in a linked worktree all")
    .passThroughOptions()
    .allowUnknownOption()
    .examples(
      "portledger compose up -d",
      "portledger compose --remap -f compose.ci.yaml up -d --wait",
      "portledger compose down",
    )
    .loads(async () => (await import("../../local/compose/compose")).compose);

  program
    .command("env")
    .description("print the variables that reach this checkout's stack")
    .option("-p, --project-name <name>", "by default the project that was last started here")
    .prints("shell", "json", "dotenv")
    .examples('eval "$(portledger env)"', "portledger env -o json")
    .loads(async () => (await import("../checkouts")).env);

  program
    .command("ls")
    .description("list the checkouts on this machine, with their ports")
    .addOption(thisNode("the node whose ports these are"))
    .prints("text", "json")
    .examples("portledger ls")
    .loads(async () => (await import("../checkouts")).ls);

  program
    .command("who")
    .description("say who holds a port")
    .argument("<port>", "such as 8080 or 53/udp")
    .option("--node <name>", "on this node, with the port's history; by default on all")
    .prints("text", "json")
    .examples("portledger who 8080", "portledger who 53/udp --node vm-1")
    .loads(async () => (await import("../who")).who);

  program
    .command("prune")
    .description("forget the checkouts whose folder is gone")
    .argument("[folders...]", "forget these instead, even if they exist")
    .addOption(thisNode("the node whose ports these are"))
    .option("--containers", "remove their containers and networks too")
    .option("--volumes", "remove their volumes as well")
    .option("--dry-run", "only say what would be done")
    .examples("portledger prune", "portledger prune --volumes --dry-run")
    .loads(async () => (await import("../../local/prune")).prune);
}

export function addClaimCommands(program: Subcommand): void {
  claiming(program.command("claim"), true)
    .description("claim ports until they are released")
    .argument("[name]", "the claim's name; made up if left out")
    .option("--ttl <time>", "make it a lease; claiming again renews it", seconds)
    .prints("text", "json", "env")
    .examples(
      "portledger claim match-42 --node vm-1 --port game/tcp+udp,pool=7000-7999",
      "portledger claim relay --node vm-1 --port rtp=49152-65535/udp --ttl 1h",
    )
    .loads(async () => (await import("../../local/claim")).claim);

  program
    .command("release")
    .description("give up a claim's ports")
    .argument("<name>", "NAME or NAMESPACE/NAME")
    .addOption(thisNode("the node that it is on"))
    .option("-n, --namespace <name>", "the claim's namespace", "default")
    .option("--uid <uid>", "only if it is still this grant")
    .option("--force", "free the ports even if the host still has the pod")
    .prints("text", "json")
    .examples("portledger release match-42 --node vm-1")
    .loads(async () => (await import("../../local/claim")).release);
}
