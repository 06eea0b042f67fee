import pMap from "p-map";
import type { Client, Decision, Result } from "../client";
import { isBadNode, unlessMissing } from "../client/errors";
import { at, type JsonObject, objectAt } from "../core/json";
import { DEFAULT_SOURCE } from "../core/pod/origin";
import { keyOf } from "../core/pod/record";
import { toDecision } from "../core/pod/result";
import { describeClaims } from "../core/ports/claim";
import { plural, printable } from "../core/text";
import { connect } from "../host/connect";
import { EXIT, reasonOf, UsageError } from "../host/errors";
import { complain, print, printJson, progress, tell } from "../host/terminal";
import { describeSkipped, putConfigs } from "./apply-configs";
import { keep, keptIn } from "./apply-workloads";
import { type InputFlags, readInput, targetsOf } from "./input";
import { untilUncontested } from "./lookup";
import { untilReady } from "./wait";

interface ApplyFlags extends InputFlags {
  dryRun?: boolean;
  atomic?: boolean;
  adopt?: boolean;
  wait?: boolean;
  keep?: boolean;
  timeout: number;
  maxParallel: number;
  ttl?: number;
  output: string;
}

export async function apply(flags: ApplyFlags): Promise<number> {
  const placing = flags.node === undefined && flags.selector === undefined;
  if (
    flags.keep &&
    (!placing || flags.source !== undefined || flags.adopt || flags.atomic || flags.ttl)
  )
    throw new UsageError(
      "--keep finds the nodes itself, and takes no --node, -l, --source, --adopt, --atomic or --ttl; confine a workload with its nodeSelector",
    );
  if (placing && (flags.source !== undefined || flags.adopt || flags.atomic))
    throw new UsageError("--source, --adopt and --atomic need --node or -l");
  if (flags.atomic && flags.wait)
    throw new UsageError("--atomic cannot be combined with --wait, which queues pods one by one");
  const { manifests, isAboutPods, pods, nodes } = await readInput(flags);
  const { templates } = manifests;
  const everywhere = templates.find(({ replication }) =>
    ["everyNode", "compose"].includes(replication),
  );
  const kept = flags.keep && isAboutPods && keptIn(manifests);
  if (placing && everywhere && !kept)
    throw new UsageError(
      `${everywhere.where.describe()} belongs on particular nodes; pass --node or -l${everywhere.kind === "DaemonSet" ? ", or --keep" : ""}`,
    );

  const client = connect({ timeoutMs: 60_000 });
  const told = new Set(templates.flatMap(({ warnings }) => warnings));
  const warnings = [
    ...manifests.warnings,
    ...templates.flatMap((template) =>
      template.warnings.map((each) => `${keyOf(template)}: ${each}`),
    ),
  ];
  for (const warning of warnings) complain("warning", warning);
  const skipped = describeSkipped(manifests);
  for (const note of skipped) tell(`note: ${note}`);
  const assumeConfig = (flags.dryRun && manifests.configs.length > 0) || undefined;
  const assumed = new Map<string, JsonObject>();
  for (const [name, written] of nodes) {
    if (flags.dryRun) assumed.set(name, await withWhatStays(client, name, written));
    else {
      const { status } = await untilUncontested(async () =>
        client.putNode(name, await withWhatStays(client, name, written)),
      );
      // Its pods, if there are any, will tell of it.
      if (status.behind && !isAboutPods) complain("warning", `${status.warnings?.[0]}`);
    }
    tell(`node ${name} set${flags.dryRun ? " (dry run)" : ""}`);
  }
  if (kept) return keep(client, manifests, kept, flags);
  const sends = isAboutPods && (pods.length > 0 || flags.source);
  const targets = sends ? await targetsOf(client, flags, assumed) : [];
  await putConfigs(client, manifests, flags, false);
  if (!sends) return EXIT.fine;

  const results: Result[] = [];
  let [code, started, metBadNode] = [EXIT.fine as number, 0, false];
  const bar = progress("nodes", targets.length);
  const applyTo = async (target: string | undefined): Promise<void> => {
    if (code !== EXIT.fine) return;
    started++;
    try {
      const decision = await send(client, target, manifests.documents, assumed, {
        ...flags,
        assumeConfig,
      });
      const sent = decision.results;
      for (const warning of sent.length === 0 ? decision.warnings : [])
        complain("warning", warning);
      const waits = flags.wait && !flags.dryRun && !sent.some(({ state }) => state === "Refused");
      const own = waits ? await untilReady(client, sent, flags.timeout) : sent;
      bar.clear();
      results.push(...own);
      if (flags.output === "text") printResults(own, target, told, flags);
      if (own.some(({ admitted }) => !admitted)) code = Math.max(code, EXIT.refused);
    } catch (error) {
      if (targets.length === 1) throw error;
      complain("error", `node ${target}: ${reasonOf(error)}`);
      // A broken ledger says nothing against the manifests.
      if (isBadNode(error)) metBadNode = true;
      else code = EXIT.failed;
    }
    bar.step();
  };
  await pMap(targets, applyTo, { concurrency: flags.maxParallel }).finally(bar.clear);
  if (metBadNode) code = EXIT.failed;
  if (started < targets.length)
    tell(
      `stopped at the first failure; ${plural(targets.length - started, "node")} left untouched`,
    );
  if (flags.output === "json")
    printJson({ ...toDecision(results, [...warnings, ...skipped]), admitted: code === EXIT.fine });
  return code;
}

function send(
  client: Client,
  target: string | undefined,
  templates: readonly JsonObject[],
  assumed: ReadonlyMap<string, JsonObject>,
  {
    dryRun,
    ttl,
    namespace,
    source,
    adopt,
    atomic,
    wait,
    assumeConfig,
  }: ApplyFlags & { assumeConfig?: boolean },
): Promise<Decision> {
  const nodes = [...assumed].flatMap(([name, node]) =>
    name === (target?.toLowerCase() ?? name) ? [node] : [],
  );
  const body = [...templates, ...nodes];
  const terms = {
    dryRun,
    ttlSeconds: ttl,
    namespace,
    assumeConfig,
    assumeNodes: nodes.length > 0 || undefined,
  };
  if (target === undefined) return client.place(body, terms);
  const options = {
    ...terms,
    adopt,
    atomic,
    onReject: wait && !dryRun ? ("wait" as const) : undefined,
  };
  return source && source !== DEFAULT_SOURCE
    ? client.sync(target, source, body, options)
    : client.admit(target, body, { ...options, replace: true });
}

/** A cordon and addresses are seldom kept in a file, so they stay unless it states them. */
async function withWhatStays(
  client: Client,
  name: string,
  written: JsonObject,
): Promise<JsonObject> {
  const current = await client.getNode(name).catch(unlessMissing);
  if (!current) return written;
  const over = (part: unknown, key: string, value: unknown): JsonObject => ({
    ...objectAt(part),
    [key]: at(part, key) ?? value,
  });
  return {
    ...written,
    metadata: over(written.metadata, "resourceVersion", current.metadata.resourceVersion),
    spec: over(
      over(written.spec, "unschedulable", current.spec.unschedulable),
      "drain",
      current.spec.drain,
    ),
    status: over(written.status, "addresses", current.status.addresses),
  };
}

function printResults(
  results: readonly Result[],
  target: string | undefined,
  told: ReadonlySet<string>,
  { dryRun, source }: ApplyFlags,
): void {
  const trial = dryRun ? " (dry run)" : "";
  const ofNodes = new Set<string>();
  if (results.length === 0) print(`source ${source} on ${target} is empty${trial}`);
  for (const { node, state, ports, admitted, reason, message, warnings, ...pod } of results) {
    const what = `pod ${keyOf(pod)}${node ? ` on ${node}` : ""}`;
    for (const warning of warnings) {
      if (warning.startsWith(`node ${node} `)) ofNodes.add(warning);
      else if (!told.has(warning)) complain("warning", `${what}: ${warning}`);
    }
    if (admitted) print(printable(`${what}: ${state}, ${describeClaims(ports)}${trial}`));
    else complain("refused", `${what}: ${reason}: ${message}`);
  }
  for (const warning of ofNodes) complain("warning", warning);
}
