import { type Client, collect, type Decision, type Result } from "../../client";
import { sleep } from "../../client/transport";
import { isObject } from "../../core/json";
import { Location } from "../../core/location";
import { KUBERNETES } from "../../core/pod/origin";
import { keyOf } from "../../core/pod/record";
import { describeClaims } from "../../core/ports/claim";
import { plural } from "../../core/text";
import { asManifest, toSubmissions } from "../../hosts/submissions";
import { readNode } from "../../manifest/kubernetes/node";
import { readManifests, warningsOf } from "../../manifest/read";
import { isEmptyList } from "../../manifest/source-set";
import { connect } from "../connect";
import { readSources } from "../files";
import { inParallel } from "../parallel";
import {
  complain,
  EXIT,
  print,
  printable,
  printJson,
  progress,
  reasonOf,
  tell,
  UsageError,
} from "../terminal";
import { nodeNames, unlessMissing } from "./lookup";

interface ApplyFlags {
  filename: string[];
  node?: string;
  selector?: string;
  source?: string;
  dryRun?: boolean;
  adopt?: boolean;
  wait?: boolean;
  timeout: number;
  maxParallel: number;
  ttl?: number;
  namespace?: string;
  profile?: string[];
  output: string;
}

const POLL_MS = 500;

export async function apply(flags: ApplyFlags): Promise<number> {
  const { node, selector, source, adopt, dryRun, ttl: ttlSeconds } = flags;
  const placing = node === undefined && selector === undefined;
  if (node !== undefined && selector !== undefined)
    throw new UsageError("pass --node or -l, not both");
  if (placing && (source !== undefined || adopt))
    throw new UsageError("--source and --adopt need --node or -l");
  const input = await readInput(flags, placing);
  const client = connect({ timeoutMs: 60_000 });
  for (const warning of input.warnings) complain("warning", warning);
  for (const [name, manifest] of input.nodes) {
    if (!dryRun) await client.putNode(name, manifest);
    tell(`node ${name} set${dryRun ? " (dry run)" : ""}`);
  }
  if (!input.body) return EXIT.fine;

  const { body } = input;
  const targets = selector === undefined ? [node] : await nodeNames(client, selector);
  if (targets.length === 0)
    throw new UsageError(
      `no node matches ${selector}; portledger get nodes -o wide shows their labels`,
    );
  const options = {
    dryRun,
    ttlSeconds,
    adopt,
    onReject: flags.wait && !dryRun ? ("wait" as const) : undefined,
  };
  const send = (target: string | undefined): Promise<Decision> => {
    if (target === undefined) return client.place(body, { dryRun, ttlSeconds });
    return source && source !== "api"
      ? client.sync(target, source, body, options)
      : client.admit(target, body, { ...options, replace: true });
  };

  const results: Result[] = [];
  let [code, started] = [EXIT.fine as number, 0];
  const bar = progress("nodes", targets.length);
  await inParallel(targets, flags.maxParallel, async (target) => {
    started++;
    try {
      const decision = await send(target);
      const waits =
        flags.wait && !dryRun && !decision.results.some(({ state }) => state === "Refused");
      const own = waits
        ? await untilRunning(client, decision.results, flags.timeout)
        : decision.results;
      bar.clear();
      results.push(...own);
      for (const result of own) report(result, flags);
      if (own.length === 0 && flags.output === "text")
        print(`source ${source} on ${target} is empty${dryRun ? " (dry run)" : ""}`);
      if (own.some(({ admitted }) => !admitted)) code = Math.max(code, EXIT.refused);
    } catch (error) {
      if (targets.length === 1) throw error;
      complain("error", `node ${target}: ${reasonOf(error)}`);
      code = EXIT.failed;
    }
    bar.step();
    return code === EXIT.fine;
  }).finally(bar.clear);
  if (started < targets.length)
    tell(
      `stopped at the first failure; ${plural(targets.length - started, "node")} left untouched`,
    );
  if (flags.output === "json")
    printJson({
      kind: "Decision",
      admitted: code === EXIT.fine,
      warnings: input.warnings,
      results,
    });
  return code;
}

/** Read here, so that Compose gets this machine's variables and an error names its file. */
async function readInput(
  flags: ApplyFlags,
  placing: boolean,
): Promise<{ body?: object; nodes: [string, object][]; warnings: string[] }> {
  const all = await readSources(flags.filename, flags.profile);
  const isNode = ({ value }: { value: unknown }): boolean =>
    isObject(value) && value.kind === "Node";
  const documents = all.flatMap((source) => source.documents);
  const nodes = documents
    .filter(isNode)
    .map((document): [string, object] => [
      readNode(document.value, new Location(document)).settings.name ?? "",
      Object(document.value),
    ]);
  if (nodes.length > 0 && nodes.length === documents.length) return { nodes, warnings: [] };
  const sources = all.map((source) => ({
    ...source,
    documents: source.documents.filter((each) => !isNode(each)),
  }));
  const allowEmpty =
    flags.source !== undefined &&
    documents.length > 0 &&
    documents.every(({ value }) => isEmptyList(value));
  const manifests = readManifests(sources, { namespace: flags.namespace, allowEmpty });
  const everywhere =
    placing &&
    manifests.workloads.find(
      ({ replication }) => replication === "everyNode" || replication === "compose",
    );
  if (everywhere)
    throw new UsageError(
      `${everywhere.where.describe()} belongs on particular nodes; pass --node or -l`,
    );
  const pods = toSubmissions(manifests.workloads);
  const warnings = [
    ...warningsOf(manifests),
    ...pods.flatMap((pod) => pod.warnings.map((each) => `${keyOf(pod)}: ${each}`)),
  ];
  const body =
    pods.length > 0 || flags.source
      ? { kind: "List", items: pods.map((pod) => asManifest(pod)) }
      : undefined;
  return { body, nodes, warnings };
}

/** Only a pod that goes to a kubelet, on a node that reports, can be seen to run; others need only their grant. */
async function untilRunning(
  client: Client,
  results: readonly Result[],
  timeout: number,
): Promise<Result[]> {
  const deadline = Date.now() + timeout * 1000;
  const settled = new Map<Result, Result>(
    results.flatMap((result) => (result.state === "Ended" ? [[result, result]] : [])),
  );
  for (;;) {
    const open = results.filter((result) => !settled.has(result));
    const late = Date.now() >= deadline;
    await inParallel([...new Set(open.map(({ node = "" }) => node))], 8, async (node) => {
      const watched = (await client.getNode(node)).status.reporters?.some(
        ({ name }) => name !== KUBERNETES,
      );
      const live = new Map(
        (await collect(client.pods(node, { live: true }))).map((pod) => [pod.metadata.uid, pod]),
      );
      for (const result of open.filter((each) => each.node === node)) {
        const pod =
          live.get(result.uid ?? "") ??
          (await client.getPod({ ...result, node }).catch(unlessMissing));
        const failed = (reason: string, message: string): Result => ({
          ...result,
          state: pod?.status.state ?? "Ended",
          admitted: false,
          reason,
          reasons: [reason],
          message,
        });
        if (!pod || pod.metadata.uid !== result.uid || pod.status.state === "Terminating") {
          settled.set(result, failed("Gone", "it was deleted or replaced meanwhile"));
          continue;
        }
        const { state, phase, reason, message, served, warnings, ports } = pod.status;
        const done = state !== "Waiting" && (!(watched && served) || phase === "Running");
        if (phase === "Failed")
          settled.set(result, failed(reason ?? phase, message ?? "it failed on its host"));
        else if (warnings?.[0]) settled.set(result, failed("Unservable", warnings[0]));
        else if (done)
          settled.set(result, {
            ...result,
            admitted: true,
            state,
            ports,
            reason: undefined,
            reasons: [],
            message: undefined,
            conflicts: [],
          });
        else if (late)
          settled.set(
            result,
            failed(
              "Timeout",
              `still ${state} after ${timeout} s, and it stays so${message ? `: ${message}` : ""}`,
            ),
          );
      }
    });
    if (settled.size === results.length)
      return results.map((result) => settled.get(result) ?? result);
    await sleep(POLL_MS);
  }
}

function report(result: Result, { output, dryRun }: ApplyFlags): void {
  if (output !== "text") return;
  const { node, state, ports, admitted, reason, message, warnings } = result;
  const what = `pod ${keyOf(result)}${node ? ` on ${node}` : ""}`;
  for (const warning of warnings) complain("warning", `${what}: ${warning}`);
  if (admitted)
    print(printable(`${what}: ${state}, ${describeClaims(ports)}${dryRun ? " (dry run)" : ""}`));
  else complain("refused", `${what}: ${reason}: ${message}`);
}
