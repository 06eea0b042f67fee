#!/usr/bin/env node
import { hostname } from "node:os";
// Only declares the commands. Each one's code loads when it runs, so that the CLI starts fast.
import { setFlagsFromString } from "node:v8";
import { Command, CommanderError, Option } from "commander";
import { collect, examples, output, seconds, wholeNumber } from "./arguments";
import { codeOf, complain, EXIT, printJson } from "./terminal";

declare const PORTLEDGER_VERSION: string;

const program = new Command("portledger")
  .description("Decides which workload may hold which host port on which machine.")
  .version(PORTLEDGER_VERSION)
  .enablePositionalOptions()
  .showHelpAfterError("(--help shows the options)")
  .addHelpText("after", "\nExit codes: 0 fine, 1 refused, 2 bad input, no answer or a crash.")
  .exitOverride();

type Action<Args extends unknown[]> = (...args: Args) => Promise<number>;

function lazily<Args extends unknown[]>(
  load: () => Promise<Action<Args>>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    process.exitCode = await (await load())(...args);
  };
}

/** For commands that run on every host and mostly wait: a small heap, and no optimizing compilers. */
function saveMemory(): void {
  const flags = "--semi-space-growth-factor=1 --optimize-for-size --no-opt --liftoff-only";
  for (const flag of flags.split(" ")) setFlagsFromString(flag);
}

program
  .command("serve")
  .description("run the service on this machine")
  .option("--port <port>", "0 takes any free one", wholeNumber(0, 65_535), 8787)
  .option("--host <address>", "the address to listen on", "127.0.0.1")
  .option("--data <dir>", "where the ledgers and the admin token are kept", ".portledger")
  .option("--tls-cert <file>", "serve HTTPS with this PEM certificate chain")
  .option("--tls-key <file>", "and this key")
  .action(lazily(async () => (await import("./serve/serve")).serve));

program
  .command("check")
  .description("find clashes in manifests and Compose files, offline")
  .argument("[paths...]", "files or folders; - or nothing for standard input")
  .addOption(output("text", "json", "github"))
  .option("--strict", "fail on warnings too")
  .option("--nodes <count>", "judge replicas against this many blank nodes", wholeNumber(1, 10_000))
  .option("--allow-empty", "pass if the input has no workload")
  .option("-n, --namespace <name>", "for documents that name none")
  .option("--profile <name>", "a Compose profile to turn on; may be repeated", collect)
  .addHelpText(
    "after",
    examples(
      "portledger check deploy/ compose.yaml",
      "kubectl get nodes,pods -A -o yaml > cluster.yaml",
      "helm template ./chart | portledger check cluster.yaml -",
    ),
  )
  .action(lazily(async () => (await import("./check/check")).checkFiles));

function claiming(command: Command): Command {
  return command
    .requiredOption("--node <name>", "the node whose ports these are")
    .requiredOption(
      "--port <request>",
      "NAME[=PORT[-LAST]][/tcp+udp][,count=N][,pool=POOL][,ip=IP]; may be repeated",
      collect,
    )
    .option("--pool <pool>", "a pool's name or a range, for picks that name none")
    .option("-n, --namespace <name>", "the claim's namespace", "default")
    .option("--wait", "queue until the ports are free");
}

claiming(program.command("claim"))
  .description("claim ports until they are released")
  .argument("[name]", "the claim's name; made up if left out")
  .option("--ttl <time>", "make it a lease; claiming again renews it", seconds)
  .addOption(output("text", "json", "env"))
  .addHelpText(
    "after",
    examples(
      "portledger claim match-42 --node vm-1 --port game/tcp+udp,pool=7000-7999",
      "portledger claim relay --node vm-1 --port rtp=49152-65535/udp --ttl 1h",
    ),
  )
  .action(lazily(async () => (await import("./ports/claim")).claim));

program
  .command("release")
  .description("give up a claim's ports")
  .argument("<name>", "NAME or NAMESPACE/NAME")
  .requiredOption("--node <name>", "the node that it is on")
  .option("-n, --namespace <name>", "the claim's namespace", "default")
  .option("--uid <uid>", "only if it is still this grant")
  .option("--force", "free the ports even if the host still has the pod")
  .addOption(output("text", "json"))
  .addHelpText("after", examples("portledger release match-42 --node vm-1"))
  .action(lazily(async () => (await import("./ports/claim")).release));

claiming(program.command("run"))
  .description("lease ports for as long as a command runs")
  .argument("<command...>", "gets each port as PORTLEDGER_PORT_<NAME>")
  .option("--name <name>", "the claim's name; made up if left out")
  .option("--ttl <time>", "how long the lease outlasts a crash", seconds, 30)
  .passThroughOptions()
  .addHelpText(
    "after",
    examples(
      "portledger run --node vm-1 --port http -- sh -c 'exec ./server --port $PORTLEDGER_PORT_HTTP'",
    ),
  )
  .action(lazily(async () => (await import("./ports/run")).run));

program
  .command("agent")
  .description("report this host's sockets and pods, and gate a folder of manifests")
  .option("--node <name>", "this host's node", hostname().toLowerCase())
  .option("--kubelet <url>", "report this kubelet's pods, such as http://127.0.0.1:10255")
  .option("--kubelet-token-file <file>", "a bearer token for the kubelet")
  .option("--manifests <dir>", "sync this folder as the source `file`")
  .option("--out <dir>", "write the admitted pods here")
  .option("--adopt", "the folder's pods already run, so listeners on their ports are their own")
  .option("--interval <time>", "how often to look at the host", seconds, 2)
  .option(
    "--pickup-timeout <time>",
    "warn of a pod that the kubelet lacks for this long",
    seconds,
    60,
  )
  .option("--reporter <name>", "the name to report under", "agent")
  .option("--once", "do one round and exit")
  .addHelpText(
    "after",
    examples(
      "portledger agent --node vm-1 --kubelet http://127.0.0.1:10255",
      "portledger agent --manifests /etc/portledger/pods --out /etc/kubernetes/manifests",
    ),
  )
  .hook("preAction", saveMemory)
  .action(lazily(async () => (await import("./agent/agent")).agent));

program
  .command("kube-sync")
  .description("report a Kubernetes cluster's pods, node by node")
  .option(
    "--kubeconfig <file>",
    "by default KUBECONFIG, ~/.kube/config or the pod's service account",
  )
  .option("--once", "list and report once, and exit")
  .action(lazily(async () => (await import("./kube-sync/kube-sync")).kubeSync));

const token = program.command("token").description("make and revoke role tokens");

token
  .command("create")
  .description("print a new token")
  .addOption(
    new Option("--role <role>", "what it may do")
      .choices(["admin", "scheduler", "node", "kubernetes", "extender", "viewer"])
      .makeOptionMandatory(),
  )
  .option("--node <name>", "for the role node: the one node that it is for")
  .option("--ttl <time>", "let it expire; by default it never does", seconds)
  .addOption(output("text", "json"))
  .addHelpText("after", examples("portledger token create --role node --node vm-1"))
  .action(lazily(async () => (await import("./token")).createToken));

token
  .command("revoke")
  .description("revoke every token of one node")
  .requiredOption("--node <name>", "the node")
  .action(lazily(async () => (await import("./token")).revokeTokens));

let wantsJson = false;
program.hook("preAction", (_, command) => {
  wantsJson = command.opts().output === "json";
});

function fail(error: unknown): void {
  process.exitCode =
    error instanceof CommanderError && error.exitCode === 0 ? EXIT.fine : EXIT.failed;
  if (error instanceof CommanderError) return;
  const { status, message = String(error) } = Object(error);
  if (wantsJson && status?.kind === "Status") printJson(status);
  complain("error", message);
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
