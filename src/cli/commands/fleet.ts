import { Argument, InvalidArgumentError } from "commander";
import { filename, type Subcommand, seconds, wholeNumber } from "../arguments";

const SHORT_NAMES: Record<string, string> = {
  no: "node",
  po: "pod",
  ev: "event",
  ep: "endpoint",
  cm: "configmap",
};

/** Takes `pods`, `pod` and `po` alike. */
function kind(...kinds: string[]): Argument {
  const list = kinds.map((each) => `${each}s`).join(", ");
  return new Argument("<kind>", list).argParser((written) => {
    const found = kinds.find(
      (each) => [each, `${each}s`].includes(written) || SHORT_NAMES[written] === each,
    );
    if (!found) throw new InvalidArgumentError(`It must be one of ${list}.`);
    return found;
  });
}

export function addFleetCommands(program: Subcommand): void {
  program
    .command("apply")
    .description("admit manifests to a node, to every node with some labels, or wherever they fit")
    .addOption(filename().makeOptionMandatory())
    .option("--node <name>", "to this node")
    .option("-l, --selector <labels>", "to every node that matches, such as zone=a,tier!=db")
    .option("--source <name>", "make these all that the source wants, and drop its other pods")
    .option("--keep", "have the service keep the workloads up, and roll changes out")
    .option("--dry-run", "decide, and store nothing")
    .option("--atomic", "on each node, admit all the pods or none")
    .option("--adopt", "they run there already, so listeners on their ports are their own")
    .option("--wait", "queue for taken ports, and wait until the pods are ready")
    .option("--timeout <time>", "how long to wait for each node or workload", seconds, 300)
    .option(
      "--max-parallel <count>",
      "nodes at a time; none is started after a failure",
      wholeNumber(1, 256),
      1,
    )
    .option("--ttl <time>", "make the grants leases", seconds)
    .option("-n, --namespace <name>", "for documents that name none")
    .readsCompose()
    .prints("text", "json")
    .examples(
      "portledger apply -f web.yaml --node vm-1",
      "portledger apply -f agents/ -l zone=a --source agents --wait --max-parallel 5",
      "portledger apply -f match.yaml",
      "portledger apply -f deployment.yaml --keep --wait",
    )
    .loads(async () => (await import("../../operations/apply")).apply);

  program
    .command("get")
    .description("list nodes, pods, workloads, endpoints, ports, events, ConfigMaps or Secrets")
    .addArgument(
      kind("node", "pod", "workload", "endpoint", "port", "event", "configmap", "secret"),
    )
    .argument("[name]", "only this one")
    .option("--node <name>", "on this node; by default on all")
    .option(
      "-l, --selector <labels>",
      "ports and events by their node's labels, and all else by its own",
    )
    .option("-n, --namespace <name>", "by default all")
    .option("-A, --all-namespaces", "the default")
    .option("--port <port>", "only what has this port; endpoints also take its name")
    .option("-w, --watch", "go on, and print what changes")
    .prints("text", "wide", "json", "yaml")
    .examples(
      "portledger get nodes -l zone=a",
      "portledger get pods --node vm-1 -o wide",
      "portledger get endpoints -l app=web --port http",
      "portledger get events --node vm-1 --port 8080 --watch",
    )
    .loads(async () => (await import("../get")).get);

  program
    .command("doctor")
    .description(
      "check the way to the service, and list all that needs a person; exits 1 if anything does",
    )
    .option("--node <name>", "only this node's problems")
    .option("--all", "list every problem, however many are alike")
    .prints("text", "json")
    .examples("portledger doctor", "portledger doctor --node vm-1 -o json")
    .loads(async () => (await import("../doctor")).doctor);

  const aboutOne = (name: string, which: Argument): Subcommand =>
    program
      .command(name)
      .addArgument(which)
      .option("--node <name>", "the pod's node; looked for if left out")
      .option("-n, --namespace <name>", "its namespace", "default");

  aboutOne("describe", kind("node", "pod", "workload"))
    .description("show a node, a pod or a workload in full")
    .argument("<name>", "a node, or a pod or workload as NAME or NAMESPACE/NAME")
    .prints("text", "json")
    .examples("portledger describe pod web", "portledger describe node vm-1")
    .loads(async () => (await import("../describe")).describe);

  aboutOne("delete", kind("node", "pod", "workload", "configmap", "secret").argOptional())
    .description("delete by name, or by the files that were applied")
    .argument("[names...]", "each as NAME or NAMESPACE/NAME")
    .addOption(filename())
    .option("-l, --selector <labels>", "with -f: from every node that matches")
    .readsCompose()
    .option("--ignore-not-found", "with -f: what is gone already is no error")
    .option("--force", "free the ports even if the host still has the pod")
    .prints("text", "json")
    .examples(
      "portledger delete pod web --node vm-1",
      "portledger delete -f web.yaml --node vm-1",
      "portledger delete node vm-1 --force",
    )
    .loads(async () => (await import("../../operations/delete")).remove);

  program
    .command("logs")
    .description("print a container's log, through its host's agent")
    .argument("<name>", "a pod or a workload, as NAME or NAMESPACE/NAME")
    .option("-c, --container <name>", "by default the first")
    .option("-p, --previous", "of the container's run before this one")
    .option("--tail <lines>", "only the last lines", wholeNumber(0, 2 ** 31))
    .option("-f, --follow", "go on, and print new lines")
    .option("--node <name>", "the pod's node; looked for if left out")
    .option("-n, --namespace <name>", "its namespace", "default")
    .examples("portledger logs web --previous", "portledger logs shop/web -c proxy --tail 20 -f")
    .loads(async () => (await import("../../operations/logs")).logs);

  program
    .command("label")
    .description("set or remove a node's labels")
    .argument("<node>")
    .argument("<changes...>", "KEY=VALUE sets a label, and KEY- removes it")
    .prints("text", "json")
    .examples("portledger label vm-1 zone=a tier-")
    .loads(async () => (await import("../../operations/change")).label);

  for (const [name, description] of [
    ["cordon", "keep placement and binding away from nodes"],
    ["uncordon", "let placement and binding use nodes again"],
  ] as const) {
    program
      .command(name)
      .description(description)
      .argument("<nodes...>")
      .prints("text", "json")
      .examples(`portledger ${name} vm-1`)
      .loads(async () => (await import("../../operations/change"))[name]);
  }
}
