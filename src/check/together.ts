import { DEFAULT_POOL, type NodeSettings, poolRange, unknownPool } from "../core/node";
import { askedPorts, effortPerPod, oldestFirst } from "../core/pod/demand";
import type { Listener } from "../core/pod/holder";
import { DEFAULT_SOURCE } from "../core/pod/origin";
import { isFinished, portsOf } from "../core/pod/record";
import { toDecision, toResult } from "../core/pod/result";
import type { Demand } from "../core/pod/schema";
import type { Claimant, PodTemplate } from "../core/pod/template";
import { judgeNodePorts, type NodePorts } from "../core/ports/node-ports";
import type { Decision, Result } from "../core/values";
import { nodesNeeded, stallingRollout, unpickable } from "./advice";
import { isPinned } from "./constraints";
import { type Traced, trace } from "./lines";
import { chooseHosts, judgedOnce, type Planned, plan } from "./plan";
import { forPortsAlone, isAboutPorts } from "./ports-only";
import { Scheduler } from "./scheduler";
import { isFact, withoutSuperseded } from "./supersede";

export interface CheckInput {
  templates: readonly PodTemplate[];
  nodes: readonly NodeSettings[];
  warnings: readonly string[];
  services?: readonly NodePorts[];
}

export interface CheckOptions {
  now: number;
  /** Nodes with nothing stated, beside any that the input describes. */
  blankNodes?: number;
  /** Lifts the limits on one request. */
  offline?: boolean;
  portsOnly?: boolean;
  /** The sockets that are open on every node. */
  listeners?: Listener[];
}

export interface CheckedPod extends Traced {
  template: Claimant & Partial<Pick<PodTemplate, "demand">>;
  /** Of its warnings, those about its fields, and those about the workload as a whole. */
  remarks: string[];
  advice: string[];
  /** It could have gone to any of several nodes, and none takes it. */
  nowhere?: boolean;
}

export interface Checked {
  decision: Decision;
  pods: CheckedPod[];
}

/** Judges manifests against each other, with the ledger's own rules and nothing stored. */
export function checkTogether(input: CheckInput, options: CheckOptions): Checked {
  let templates = withoutSuperseded(input.templates);
  const warnings = [...input.warnings];
  const { nodes, templates: written } = input;
  const { hosts, sizeKnown } = chooseHosts(nodes, written, options.blankNodes ?? 0, warnings);
  for (const { pool, where } of nodes.length > 0 ? templates.flatMap(({ pools }) => pools) : []) {
    const fault = unknownPool(pool, input.nodes);
    if (fault) throw where.invalid(fault);
  }

  if (options.portsOnly) templates = templates.map((each) => forPortsAlone(each, hosts));
  const { services = [] } = input;
  const nodePorts = judgeNodePorts(
    services,
    templates.filter(({ phase }) => phase === "Running"),
  );
  const pods = plan(templates, hosts, sizeKnown, options.offline ?? false, warnings);
  const demands = templates.flatMap(({ demand, phase }) => (isFinished(phase) ? [] : demand));
  const scheduler = new Scheduler(hosts, demands, effortPerPod(pods.length), [
    ...nodePorts.reservations,
    ...(options.listeners ?? []),
  ]);
  const older = oldestFirst(options.now);
  const judged = new Map(
    pods
      .toSorted((a, b) => Number(isFact(b.template)) - Number(isFact(a.template)) || older(a, b))
      .map((pod, serial) => [pod, judgeOne(scheduler, pod, serial, options, nodes.length > 0)]),
  );
  const checked = pods.flatMap((pod): CheckedPod | [] => {
    const each = judged.get(pod);
    if (!each || !pod.first) return each ?? [];
    const [own, advice] = [pod.template.warnings, advise(scheduler, pod.template, sizeKnown)];
    each.result.warnings.push(...own, ...advice);
    return { ...each, remarks: [...each.remarks, ...own], advice };
  });
  warnings.push(
    ...splitProjects(
      pods,
      checked.map(({ result }) => result),
    ),
  );
  for (const { service, result } of nodePorts.refused)
    checked.push({ template: service, result, remarks: [], advice: [] });
  trace(checked, services);
  const results = checked.map(({ result }) => result);
  return { decision: toDecision(results, warnings), pods: checked };
}

function judgeOne(
  scheduler: Scheduler,
  pod: Planned,
  serial: number,
  { now, portsOnly }: CheckOptions,
  poolsKnown: boolean,
): CheckedPod {
  const { template, namespace, name } = pod;
  const warnings: string[] = [];
  const demand = poolsKnown ? template.demand : withDefaultPools(template.demand, warnings);
  const fact = isFact(template);
  const only = fact || scheduler.open.length === 1 ? scheduler.open[0] : undefined;
  const host =
    pod.host ??
    (demand.nodeName === undefined
      ? (only ?? scheduler.firstFit(demand))
      : scheduler.host(demand.nodeName));
  const { name: node, address } = host?.occupancy.node ?? {};
  const asked = { namespace, name, node, address, ports: askedPorts(demand), warnings };
  const noted = { template, remarks: [...warnings], advice: [] };
  if (isFinished(template.phase))
    return { ...noted, result: toResult({ ...asked, state: "Ended" }) };

  const { objections: all, picked } = host
    ? scheduler.judge(demand, host)
    : { objections: scheduler.whyNowhere(demand), picked: [] };
  const objections = template.given ? [] : portsOnly ? all.filter(isAboutPorts) : all;
  if (!host || (objections.length > 0 && !fact))
    return {
      ...noted,
      nowhere: !host,
      result: toResult({ ...asked, state: "Refused" }, objections),
    };

  const state = fact ? "Running" : "Granted";
  const since = (fact && template.createdAt) || now;
  const unstored = { source: DEFAULT_SOURCE, bytes: 0, served: false };
  scheduler.hold({ ...unstored, namespace, name, serial, state, since, demand, picked }, host);
  const clashes = objections.flatMap((each) =>
    each.conflicts ? { ...each, tolerated: true } : [],
  );
  for (const { message } of clashes)
    warnings.push(`pod ${namespace}/${name} is running, yet ${message}`);
  const ports = portsOf({ demand, picked });
  return { ...noted, result: toResult({ ...asked, state, ports }, clashes) };
}

/** With no node described, nobody has said what a named pool is. */
function withDefaultPools(demand: Demand, warnings: string[]): Demand {
  if (demand.picks.length === 0) return demand;
  const picks = demand.picks.map((pick) => {
    if (poolRange({}, pick.pool)) return pick;
    warnings.push(
      `no Node in the input defines pool ${pick.pool}, so ${pick.name} is picked from the default pool`,
    );
    return { ...pick, pool: DEFAULT_POOL };
  });
  return { ...demand, picks };
}

function advise(scheduler: Scheduler, template: PodTemplate, sizeKnown: boolean): string[] {
  const picks = unpickable(template);
  if (judgedOnce(template, sizeKnown))
    return [...picks, ...nodesNeeded(template), ...stallingRollout(template, undefined)];
  const mayMove =
    template.surgesFirst && template.replication === "spread" && !isPinned(template.demand);
  const hasSpareNode = Boolean(mayMove && scheduler.firstFit(template.demand));
  return [...picks, ...stallingRollout(template, hasSpareNode)];
}

/** Compose starts a whole project on one host, so fitting it over several proves little. */
function splitProjects(pods: readonly Planned[], results: readonly Result[]): string[] {
  const nodesByProject = new Map<string, Set<string>>();
  pods.forEach(({ template, namespace }, index) => {
    const node = results[index]?.node;
    if (template.replication !== "compose" || node === undefined) return;
    nodesByProject.set(namespace, (nodesByProject.get(namespace) ?? new Set<string>()).add(node));
  });
  return [...nodesByProject]
    .filter(([, nodes]) => nodes.size > 1)
    .map(
      ([project, nodes]) =>
        `Compose project ${project} fits only across ${nodes.size} nodes, not on one host`,
    );
}
