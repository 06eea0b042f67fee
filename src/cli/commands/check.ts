import { repeatable, type Subcommand, wholeNumber } from "../arguments";

export function addCheckCommand(program: Subcommand): void {
  program
    .command("check")
    .description("find clashes in manifests, charts, overlays, Compose files and quadlets, offline")
    .argument("[paths...]", "files or folders; - or nothing for standard input")
    .prints("text", "json", "github")
    .option("--strict", "fail on warnings too")
    .option("-v, --verbose", "list each warning, and all that was left out")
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
      "portledger check .",
      "portledger check deploy/ compose.yaml",
      "portledger check . --host",
      "kubectl get nodes,pods,services -A -o yaml > cluster.yaml",
      "helm template ./chart | portledger check --cluster cluster.yaml -",
    )
    .loads(async () => (await import("../check")).checkFiles);
}
