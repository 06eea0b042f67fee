import { repeatable, type Subcommand, seconds, thisNode, wholeNumber } from "../arguments";

function claiming(command: Subcommand): Subcommand {
  return command
    .addOption(thisNode("the node whose ports these are"))
    .requiredOption(
      "--port <request>",
      "NAME[=PORT[-LAST]][/tcp+udp][,count=N][,pool=POOL][,ip=IP]; may be repeated",
      repeatable,
    )
    .option("--pool <pool>", "a pool's name or a range, for picks that name none")
    .option("-n, --namespace <name>", "the claim's namespace", "default")
    .option("--wait", "queue until the ports are free");
}

export function addPortCommands(program: Subcommand): void {
  program
    .command("check")
    .description("find clashes in manifests and Compose files, offline")
    .argument("[paths...]", "files or folders; - or nothing for standard input")
    .prints("text", "json", "github")
    .option("--strict", "fail on warnings too")
    .option(
      "--nodes <count>",
      "judge replicas against this many blank nodes",
      wholeNumber(1, 10_000),
    )
    .option("--host", "judge against this machine's open ports too")
    .option(
      "--cluster <file>",
      "a dump of nodes, pods and services, taken as facts; may be repeated",
      repeatable,
    )
    .option("--ports-only", "judge no resources, taints or selectors")
    .option("--allow-empty", "pass if the input has no workload")
    .option("-n, --namespace <name>", "for documents that name none")
    .readsCompose()
    .examples(
      "portledger check deploy/ compose.yaml",
      "portledger check . --host",
      "kubectl get nodes,pods,services -A -o yaml > cluster.yaml",
      "helm template ./chart | portledger check --cluster cluster.yaml -",
    )
    .loads(async () => (await import("../check")).checkFiles);

  program
    .command("compose")
    .description("run Docker Compose, and claim a project's host ports before it starts")
    .argument("[args...]", "as for docker compose")
    .addOption(thisNode("the node whose ports these are"))
    .option("--remap", "move a port that is taken to a free one")
    .passThroughOptions()
    .allowUnknownOption()
    .examples(
      "portledger compose up -d",
      "portledger compose --remap -f compose.ci.yaml up -d --wait",
      "portledger compose down",
    )
    .loads(async () => (await import("../../local/compose/compose")).compose);

  claiming(program.command("claim"))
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

  claiming(program.command("run"))
    .description("lease ports for as long as a command runs")
    .argument("<command...>", "gets each port as PORTLEDGER_PORT_<NAME>")
    .option("--name <name>", "the claim's name; made up if left out")
    .option("--ttl <time>", "how long the lease outlasts a crash", seconds, 60)
    .passThroughOptions()
    .examples(
      "portledger run --node vm-1 --port http -- sh -c 'exec ./server --port $PORTLEDGER_PORT_HTTP'",
    )
    .loads(async () => (await import("../../local/run")).run);
}
