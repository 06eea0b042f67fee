import { LIMITS } from "../../core/limits";
import { type Subcommand, seconds, wholeNumber } from "../arguments";

function aboutWorkload(command: Subcommand): Subcommand {
  return command
    .argument("<workload...>", "NAME or NAMESPACE/NAME")
    .option("-n, --namespace <name>", "the workload's namespace", "default")
    .prints("text", "json");
}

export function addWorkloadCommands(program: Subcommand): void {
  aboutWorkload(program.command("scale"))
    .description("set how many replicas a workload keeps")
    .option("--replicas <count>", "how many", wholeNumber(0, LIMITS.replicasPerWorkload))
    .examples("portledger scale web --replicas 5")
    .loads(async () => (await import("../../operations/rollout")).scale);

  const rollout = program.command("rollout").description("follow or undo a workload's rollout");
  aboutWorkload(rollout.command("status"))
    .description("wait until all replicas are up to date and available")
    .option("--timeout <time>", "how long to wait", seconds, 300)
    .examples("portledger rollout status web --timeout 2m")
    .loads(async () => (await import("../../operations/rollout")).status);
  aboutWorkload(rollout.command("undo"))
    .description("go back to the template before this one")
    .examples("portledger rollout undo web")
    .loads(async () => (await import("../../operations/rollout")).undo);

  program
    .command("drain")
    .description("cordon a node, and move the replicas of workloads away from it")
    .argument("<node>")
    .option("--timeout <time>", "how long to wait", seconds, 300)
    .prints("text", "json")
    .examples("portledger drain vm-1", "portledger uncordon vm-1")
    .loads(async () => (await import("../../operations/drain")).drain);
}
