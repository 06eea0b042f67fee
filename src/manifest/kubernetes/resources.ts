import * as z from "zod";
import { spend } from "../../core/budget";
import type { Location } from "../../core/location";
import { type Amounts, parseMilli, toAmounts } from "../../core/quantity";
import { type Quantities, quantities, type Resources } from "./pod-schema";

interface Container {
  name: string;
  restartPolicy?: string | null;
  resources?: Resources | null;
}

interface PodSpec {
  containers?: Container[] | null;
  initContainers?: Container[] | null;
  resources?: Resources | null;
  overhead?: Quantities | null;
}

type Milli = Map<string, bigint>;

const containerStatuses = z
  .array(
    z.looseObject({
      name: z.string(),
      resources: z.looseObject({ requests: quantities.nullish() }).nullish(),
      allocatedResources: quantities.nullish(),
    }),
  )
  .nullish();

export const runningStatusSchema = z.looseObject({
  containerStatuses,
  initContainerStatuses: containerStatuses,
  conditions: z.array(z.looseObject({ type: z.string(), reason: z.string().nullish() })).nullish(),
});

type RunningStatus = z.output<typeof runningStatusSchema>;

export function toMilli(list: Quantities | null | undefined): Milli {
  return new Map(
    Object.entries(list ?? {}).map(([name, value]) => [name, parseMilli(value) ?? 0n]),
  );
}

/**
 * What the scheduler would count for the pod. With containers of 1 and 2, and init containers of
 * 5, a sidecar of 2, and 4, in that order: it runs on 1+2+2 = 5, and peaks at 2+4 = 6 as it starts.
 */
export function readResources(spec: PodSpec, where: Location, running?: RunningStatus): Amounts {
  const requestOf = (container: Container, at: Location): Milli =>
    whileResizing(container, containerRequest(container.resources, at.at("resources")), running);
  const sidecars: Milli = new Map();
  const total: Milli = new Map();
  for (const [index, container] of (spec.initContainers ?? []).entries()) {
    const request = requestOf(container, where.at("initContainers", index));
    if (container.restartPolicy === "Always") add(sidecars, request);
    else
      for (const [name, amount] of request)
        raise(total, [[name, amount + (sidecars.get(name) ?? 0n)]]);
  }
  const steady = sidecars;
  for (const [index, container] of (spec.containers ?? []).entries())
    add(steady, requestOf(container, where.at("containers", index)));
  raise(total, steady);

  const podRequests = toMilli(spec.resources?.requests);
  for (const [name, amount] of containerRequest(spec.resources, where.at("resources"))) {
    const hugePages = name.startsWith("hugepages-");
    if (name !== "cpu" && name !== "memory" && !hugePages) {
      throw where.at("resources").invalid("takes only cpu, memory and hugepages");
    }
    // A pod-level limit stands in for a request only where the containers make none.
    if (podRequests.has(name) || hugePages || !total.has(name)) total.set(name, amount);
  }
  add(total, toMilli(spec.overhead));
  return toAmounts([...total].filter(([, amount]) => amount > 0n));
}

const RESOURCE_NAME =
  /^(cpu|memory|ephemeral-storage|hugepages-\w{1,20}|[a-z0-9.-]{1,253}\/[\w.-]{1,63})$/;

/** A limit without a request is the request. */
function containerRequest(resources: Resources | null | undefined, where: Location): Milli {
  if (!resources) return new Map();
  const [requests, limits] = [toMilli(resources.requests), toMilli(resources.limits)];
  const effective = new Map([...limits, ...requests]);
  for (const [name, amount] of effective) {
    const at = (): Location => where.at(requests.has(name) ? "requests" : "limits", name);
    const limit = limits.get(name);
    if (!RESOURCE_NAME.test(name)) {
      throw at().invalid(
        "must be cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain such as example.com/gpu",
      );
    }
    const extended = name.includes("/") && !name.includes("kubernetes.io/");
    const exact = extended || name.startsWith("hugepages-");
    if (extended && amount % 1000n !== 0n) throw at().invalid("must be a whole number");
    if (exact && limit === undefined)
      throw where.at("limits").invalid(`needs a limit for ${name}`, "FieldValueRequired");
    if (limit !== undefined && (exact ? amount !== limit : amount > limit)) {
      throw where
        .at("requests")
        .invalid(`${name} must ${exact ? "equal" : "not exceed"} its limit`);
    }
  }
  return effective;
}

/** A running container that is being resized counts as the larger of before and after. */
function whileResizing(
  container: Container,
  request: Milli,
  running: RunningStatus | undefined,
): Milli {
  const { containerStatuses, initContainerStatuses, conditions } = running ?? {};
  for (const list of [containerStatuses, initContainerStatuses, conditions])
    spend(list?.length ?? 0);
  const named = ({ name }: { name: string }): boolean => name === container.name;
  const status =
    containerStatuses?.find(named) ??
    (container.restartPolicy === "Always" ? initContainerStatuses?.find(named) : undefined);
  if (!status?.resources) return request;
  const infeasible = conditions?.some(
    ({ type, reason }) => type === "PodResizePending" && reason === "Infeasible",
  );
  const counted: Milli = infeasible ? new Map() : request;
  raise(counted, toMilli(status.resources.requests));
  raise(counted, toMilli(status.allocatedResources));
  return counted;
}

function add(sum: Milli, amounts: Milli): void {
  for (const [name, amount] of amounts) sum.set(name, (sum.get(name) ?? 0n) + amount);
}

function raise(peak: Milli, amounts: Iterable<[string, bigint]>): void {
  for (const [name, amount] of amounts)
    if (amount >= (peak.get(name) ?? 0n)) peak.set(name, amount);
}
