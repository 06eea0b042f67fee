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

  const rollout = program
    .command("rollout")
    .description("follow, list, restart or undo a workload's rollouts");
  aboutWorkload(rollout.command("status"))
    .description("wait until all replicas are up to date and available")
    .option("--timeout <time>", "how long to wait", seconds, 300)
    .examples("portledger rollout status web --timeout 2m")
    .loads(async () => (await import("../../operations/rollout")).status);
  aboutWorkload(rollout.command("undo"))
    .description("go back to the last version that served")
    .option("--to-revision <number>", "as rollout history shows it", wholeNumber(0, 2 ** 40))
    .examples("portledger rollout undo web", "portledger rollout undo web --to-revision 3")
    .loads(async () => (await import("../../operations/rollout")).undo);
  aboutWorkload(rollout.command("history"))
    .description("list the versions that it has had")
    .examples("portledger rollout history web")
    .loads(async () => (await import("../history")).history);
  aboutWorkload(rollout.command("restart"))
    .description("replace all replicas, within the limits of a rollout")
    .examples("portledger rollout restart web")
    .loads(async () => (await import("../../operations/rollout")).restart);

  program
    .command("drain")
    .description("cordon a node, and move the replicas of workloads away from it")
    .argument("<node>")
    .option("--timeout <time>", "how long to wait", seconds, 300)
    .prints("text", "json")
    .examples("portledger drain vm-1", "portledger uncordon vm-1")
    .loads(async () => (await import("../../operations/drain")).drain);
}
