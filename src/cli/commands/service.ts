import { setFlagsFromString } from "node:v8";
import { Option } from "commander";
import type { Role } from "../../core/values";
import {
  hostPort,
  repeatable,
  type Subcommand,
  seconds,
  thisNode,
  wholeNumber,
} from "../arguments";

const ROLES: Role[] = ["admin", "scheduler", "ports", "node", "kubernetes", "extender", "viewer"];

/** For commands that run on every host and mostly wait: a small heap, and no optimizing compilers. */
function saveMemory(): void {
  const flags = "--semi-space-growth-factor=1 --optimize-for-size --no-opt";
  for (const flag of flags.split(" ")) setFlagsFromString(flag);
}

export function addServiceCommands(program: Subcommand): void {
  program
    .command("serve")
    .description("run the service on this machine")
    .option("--port <port>", "0 takes any free one", wholeNumber(0, 65_535), 8787)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--data <dir>", "where the ledgers and the admin token are kept", ".portledger")
    .option("--tls-cert <file>", "serve HTTPS with this PEM certificate chain")
    .option("--tls-key <file>", "and this key")
    .option(
      "--tls-name <name>",
      "a further name or address for the certificate that it makes itself; may be repeated",
      repeatable,
    )
    .option("--plain-http", "serve HTTP beyond loopback, for use behind a TLS proxy")
    .option("--cluster <bucket>", "be one instance of a cluster that shares s3://BUCKET/PREFIX")
    .option(
      "--peer-address <host:port>",
      "where it listens for the other instances, on a private network",
      hostPort,
    )
    .option("--advertise <host:port>", "where they reach it, if that differs", hostPort)
    .option(
      "--shutdown-delay <time>",
      "after SIGTERM, serve on for this long with /readyz failing",
      seconds,
    )
    .addOption(new Option("--private").hideHelp())
    .examples(
      "portledger serve --host 0.0.0.0 --tls-cert tls.crt --tls-key tls.key",
      "portledger serve --cluster s3://ledger/prod --peer-address 10.0.0.1:7000",
    )
    .loads(async () => (await import("../../serve/serve")).serve);

  program
    .command("agent")
    .description("report this host's sockets and pods, and feed its kubelet")
    .addOption(thisNode("this host's node"))
    .option("--kubelet <url>", "report this kubelet's pods, such as https://127.0.0.1:10250")
    .option("--kubelet-cert <file>", "a client certificate for the kubelet")
    .option("--kubelet-key <file>", "and its key")
    .option("--kubelet-ca <file>", "the authority of the kubelet's own certificate")
    .option("--kubelet-token-file <file>", "a bearer token for the kubelet")
    .option(
      "--kubelet-config <file>",
      "the kubelet's settings, for what it keeps back of the machine",
    )
    .option(
      "--address <address>",
      "where others reach this host; by default that of its default route",
    )
    .option(
      "--containers <socket>",
      "report this Docker or Podman engine's containers; may be repeated",
      repeatable,
    )
    .option("--out <dir>", "write the node's pods into this static pod folder")
    .option("--manifests <dir>", "write only this folder's pods, synced as the source `file`")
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
    .examples(
      "portledger agent --out /etc/kubernetes/manifests --kubelet https://127.0.0.1:10250 --kubelet-ca ca.crt --kubelet-cert agent.crt --kubelet-key agent.key",
      "portledger agent --containers unix:///var/run/docker.sock",
      "portledger agent --manifests /etc/portledger/pods --out /etc/kubernetes/manifests",
    )
    .hook("preAction", saveMemory)
    .loads(async () => (await import("../../agent/agent")).agent);

  program
    .command("kube-sync")
    .description("report a Kubernetes cluster's pods, and serve its admission webhooks")
    .option(
      "--kubeconfig <file>",
      "by default KUBECONFIG, ~/.kube/config or the pod's service account",
    )
    .option("--once", "list and report once, and exit")
    .option("--ports <file>", "pools and reservations, each with a node selector")
    .option(
      "--webhook <host:port>",
      "serve /validate, /mutate, /healthz and /metrics here",
      hostPort,
    )
    .option(
      "--webhook-secret-file <file>",
      "a secret that callers put before those paths; needed beyond loopback",
    )
    .addOption(new Option("--chart <namespace/name>").hideHelp())
    .option("--tls-cert <file>", "the webhook's PEM certificate chain; a renewed one is picked up")
    .option("--tls-key <file>", "and its key")
    .option("--audit", "allow clashes of fixed ports, and only tell of them")
    .option("--fail-open", "while the service is away, allow pods that want fixed host ports")
    .examples(
      "portledger kube-sync",
      "portledger kube-sync --webhook 0.0.0.0:8443 --webhook-secret-file secret --tls-cert tls.crt --tls-key tls.key",
    )
    .loads(async () => (await import("../../kube-sync/kube-sync")).kubeSync);

  program
    .command("kube-test")
    .description("prove that a Kubernetes cluster picks host ports and guards them")
    .option(
      "--kubeconfig <file>",
      "by default KUBECONFIG, ~/.kube/config or the pod's service account",
    )
    .option("-n, --namespace <name>", "a guarded namespace that allows host ports", "default")
    .examples("portledger kube-test -n games")
    .loads(async () => (await import("../../kube-sync/kube-test")).kubeTest);

  const token = program.command("token").description("make, list and revoke role tokens");

  token
    .command("create")
    .description("print a new token")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .option("--name <name>", "what it is for, to tell it by in the list")
    .option("--node <name>", "for the role node: the one node that it is for")
    .option("-n, --namespace <name>", "for the role ports: the one namespace that it is for")
    .option("--ttl <time>", "let it expire; by default it never does", seconds)
    .prints("text", "json")
    .examples("portledger token create --role node --node vm-1")
    .loads(async () => (await import("../token")).createToken);

  token
    .command("list")
    .description("list the tokens, without their secrets")
    .prints("text", "json")
    .loads(async () => (await import("../token")).listTokens);
  token
    .command("revoke")
    .description("revoke one token, or those of a node")
    .argument("[id]", "as token list shows it")
    .option("--node <name>", "every token of this node")
    .addOption(
      new Option("--role <role>", "the tokens of this role that have no id").choices(ROLES),
    )
    .loads(async () => (await import("../token")).revokeTokens);

  program
    .command("export")
    .description("write a backup of the whole installation")
    .argument("[file]", "standard output if left out")
    .option("-f, --file <file>", "the same as the argument")
    .examples("portledger export backup.jsonl")
    .loads(async () => (await import("../../operations/backup/export")).exportAll);

  program
    .command("import")
    .description("read a backup into this installation")
    .argument("[file]", "standard input if left out")
    .option("-f, --file <file>", "the same as the argument")
    .option("--node <name>", "only this node; may be repeated", repeatable)
    .option("--overwrite", "replace pods and nodes that differ from the backup")
    .option("--dry-run", "only check the file, and whether it clashes with what is here")
    .examples("PORTLEDGER_URL=https://new.example.com portledger import backup.jsonl")
    .loads(async () => (await import("../../operations/backup/import")).importAll);
}
