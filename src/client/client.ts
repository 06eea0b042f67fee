import type { PortSearch } from "../core/ports/claim";
import type {
  Allocation,
  Decision,
  Endpoint,
  HeldPort,
  LedgerEvent,
  Refusal,
  Role,
} from "../core/values";
import type { Feed, LogQuery, WrittenPod } from "../protocol/agent";
import type { BesideCluster, TicketAnswer, TicketOffer } from "../protocol/kubernetes";
import { CONFIG_PATHS, type RouteName } from "../protocol/routes";
import type {
  FleetPort,
  InvitationToken,
  List,
  PodMatchList,
  ProblemList,
  Receipt,
  RefusalList,
  StoredConfig,
  StoredNode,
  StoredPod,
  StoredWorkload,
  Token,
  TokenRecord,
  WorkloadRevision,
} from "../protocol/schemas";
import { isGone } from "./errors";
import { type Lease, type LeaseOptions, takeLease } from "./lease";
import type { ConfigRef, PodRef, PodVersion, WorkloadRef } from "./refs";
import { type CallOptions, type ClientOptions, type Params, Transport } from "./transport";
import { type WatchOptions, watch } from "./watch";

/** YAML or JSON text, or a value to send as JSON, such as a `PortClaim`, a `Pod` or a `Workload`. */
export type Manifest = string | object;

export type ManifestOptions = { namespace?: string; profile?: string };

export type CreateOptions = ManifestOptions & { dryRun?: boolean; ttlSeconds?: number };

/** In a dry run: judge as if the Nodes in the body were set, or all ConfigMaps and Secrets were there. */
type Assuming = { assumeNodes?: boolean; assumeConfig?: boolean };

export type AdmitOptions = CreateOptions &
  Assuming & {
    atomic?: boolean;
    replace?: boolean;
    adopt?: boolean;
    onReject?: "fail" | "unassign" | "wait";
    source?: string;
  };

export type ChangeOptions = { dryRun?: boolean; uid?: string; resourceVersion?: string };

/** A repeat with the same `key` gets the same pod. With `ttlSeconds`, the pod ends unless it is renewed. */
export type AllocateOptions = { key?: string; ttlSeconds?: number };

export interface HostReport {
  observedAt: string;
  resourceVersion?: string;
  supersedes?: string;
  pods?: object[];
  listeners?: { protocol: string; hostIP: string; hostPort: number; process?: string }[];
  allocatable?: Record<string, string>;
  ephemeralPorts?: string;
  address?: string;
  feeds?: boolean;
  cluster?: object;
  warnings?: (string | { reason: string; message: string })[];
}

type Options<T = unknown> = T & CallOptions;
type PageSize = { limit?: number };
/** With it, a list goes on past a shard that fails, and gives its error here. */
type Lenient = { onUnanswered?: (error: string) => void };

const NODE = "/v1/nodes/{node}";
const WORKLOAD = "/v1/workloads/{namespace}/{name}";

/**
 * @example
 * const client = new Client({ url: "http://127.0.0.1:8787", token });
 * const decision = await client.admit("vm-1", yaml, { ttlSeconds: 60 });
 * if (!decision.admitted) console.log(decision.results[0].message);
 */
export class Client {
  private readonly transport: Transport;

  constructor(options: ClientOptions) {
    this.transport = new Transport(options);
  }

  check(body: Manifest, options: Options<ManifestOptions> = {}): Promise<Decision> {
    return this.transport.send("POST /v1/check", {}, options, body);
  }

  /** Sent again only where that cannot add a pod or undo someone's later change. */
  admit(
    node: string,
    body: Manifest,
    options: Options<AdmitOptions & { assumeListeners?: boolean }> = {},
  ): Promise<Decision> {
    return this.transport.send(`POST ${NODE}/pods`, { node }, options, body);
  }

  /** Drops whatever the source has that `body` does not list. */
  sync(
    node: string,
    source: string,
    body: Manifest,
    options: Options<Omit<AdmitOptions, "source" | "replace">> = {},
  ): Promise<Decision> {
    return this.transport.send(`PUT ${NODE}/sources/{source}`, { node, source }, options, body);
  }

  report(
    node: string,
    reporter: string,
    report: HostReport,
    options: Options = {},
  ): Promise<Receipt> {
    return this.transport.send(
      `PUT ${NODE}/reports/{reporter}`,
      { node, reporter },
      options,
      report,
    );
  }

  /** For an agent: what to change, given the pods that it has written for its kubelet. */
  feed(node: string, written: WrittenPod[], options: Options = {}): Promise<Feed> {
    return this.transport.send(`POST ${NODE}/feed`, { node }, options, { written });
  }

  /** A container's log, in pieces of any length. Throws if it is cut off. */
  log(
    pod: Required<PodRef> & { uid?: string },
    options: Options<LogQuery> = {},
  ): AsyncGenerator<string> {
    const query = { ...options, uid: pod.uid };
    return this.transport.stream(`GET ${NODE}/pods/{namespace}/{name}/log`, pod, query);
  }

  getPod(pod: PodRef, { signal }: Options = {}): Promise<StoredPod> {
    return this.transport.send(`GET ${podRoute(pod)}`, partsOf(pod), { signal });
  }

  putPod(
    pod: PodRef,
    body: Manifest,
    options: Options<
      Pick<AdmitOptions, "source" | "ttlSeconds" | "onReject" | "adopt"> & { create?: boolean }
    > = {},
  ): Promise<StoredPod | Decision> {
    return this.transport.send(`PUT ${NODE}/pods/{namespace}/{name}`, partsOf(pod), options, body);
  }

  /** Undefined if an attempt that went unanswered has already deleted it. */
  async deletePod(
    pod: PodVersion,
    options: Options<{ force?: boolean; resourceVersion?: string }> = {},
  ): Promise<StoredPod | undefined> {
    try {
      return await this.transport.send(`DELETE ${podRoute(pod)}`, partsOf(pod), {
        ...options,
        uid: pod.uid,
      });
    } catch (error) {
      if (isGone(error) && error.afterRetry) return undefined;
      throw error;
    }
  }

  writeStatus(
    pod: PodVersion,
    status: { phase: string; [field: string]: unknown },
    options: Options = {},
  ): Promise<StoredPod> {
    return this.transport.send(
      `PUT ${NODE}/pods/{namespace}/{name}/status`,
      partsOf(pod),
      options,
      {
        metadata: { uid: pod.uid },
        status,
      },
    );
  }

  renew(pod: PodVersion, options: Options<{ ttlSeconds?: number }> = {}): Promise<StoredPod> {
    return this.transport.send(`POST ${podRoute(pod)}/renew`, partsOf(pod), {
      ...options,
      uid: pod.uid,
    });
  }

  pods(
    node: string,
    options: Options<PageSize & { live?: boolean }> = {},
  ): AsyncGenerator<StoredPod> {
    return this.list(`GET ${NODE}/pods`, { node }, options);
  }

  ports(
    node: string,
    options: Options<PageSize & { port?: number }> = {},
  ): AsyncGenerator<HeldPort> {
    return this.list(`GET ${NODE}/ports`, { node }, options);
  }

  events(
    node: string,
    options: Options<PageSize & { port?: number; since?: number; newestFirst?: boolean }> = {},
  ): AsyncGenerator<LedgerEvent> {
    return this.list(`GET ${NODE}/events`, { node }, options);
  }

  watch(node: string, options: WatchOptions): AsyncGenerator<LedgerEvent> {
    return watch(this.transport, node, options);
  }

  /** The node's revision now, to list or watch events from. */
  async revision(node: string, options: Options<PageSize> = {}): Promise<number> {
    const limit: Options<PageSize> = { ...options, limit: 1 };
    const { metadata }: List<unknown> = await this.transport.send(
      `GET ${NODE}/pods`,
      { node },
      limit,
    );
    return Number(metadata.resourceVersion);
  }

  getNode(node: string, options: Options = {}): Promise<StoredNode> {
    return this.transport.send(`GET ${NODE}`, { node }, options);
  }

  putNode(node: string, body: Manifest, options: Options = {}): Promise<StoredNode> {
    return this.transport.send(`PUT ${NODE}`, { node }, options, body);
  }

  patchNode(node: string, body: Manifest, options: Options = {}): Promise<StoredNode> {
    return this.transport.send(`PATCH ${NODE}`, { node }, options, body);
  }

  deleteNode(
    node: string,
    options: Options<{ uid?: string; force?: boolean }> = {},
  ): Promise<StoredNode> {
    return this.transport.send(`DELETE ${NODE}`, { node }, options);
  }

  /** Safe to repeat, unless names are generated: a pod that has a node keeps it. */
  place(body: Manifest, options: Options<CreateOptions & Assuming> = {}): Promise<Decision> {
    return this.transport.send("POST /v1/placements", {}, options, body);
  }

  /**
   * Gets ports, and keeps them renewed until they are released. A refusal throws a `RefusedError`.
   *
   * @example
   * await using lease = await client.lease({ ports: [{ name: "game" }], ttlSeconds: 60 });
   * await runMatch(lease.address, lease.ports.game, lease.signal);
   */
  lease<const Name extends string>(options: LeaseOptions<Name>): Promise<Lease<Name>> {
    return takeLease(this, options);
  }

  /** Creates pods that wait for `bind`. */
  async createPods(body: Manifest, options: Options<CreateOptions> = {}): Promise<StoredPod[]> {
    const made: StoredPod | List<StoredPod> = await this.transport.send(
      "POST /v1/pods",
      {},
      options,
      body,
    );
    return "items" in made && made.kind !== "Pod"
      ? (made.items as StoredPod[])
      : [made as StoredPod];
  }

  bind(
    { namespace, name, uid }: Omit<PodVersion, "node">,
    node: string,
    options: Options = {},
  ): Promise<Decision> {
    const body = { kind: "Binding", metadata: { name, uid }, target: { name: node } };
    return this.transport.send(
      "POST /v1/pods/{namespace}/{name}/binding",
      { namespace, name },
      options,
      body,
    );
  }

  /** From the fleet view, which may be a few seconds behind. */
  nodes(options: Options<PageSize & Lenient> = {}): AsyncGenerator<StoredNode> {
    return this.list("GET /v1/nodes", {}, options);
  }

  fleetPorts(
    options: Options<PageSize & PortSearch & { holder?: string }> = {},
  ): AsyncGenerator<FleetPort> {
    return this.list("GET /v1/ports", {}, options);
  }

  /** How many `fleetPorts` would list. Undefined if they are too many to count. */
  async countFleetPorts(
    options: Options<PortSearch & { holder?: string }> = {},
  ): Promise<number | undefined> {
    const query = { ...options, total: true, limit: 1 };
    const { metadata }: List<FleetPort> = await this.transport.send("GET /v1/ports", {}, query);
    return metadata.total;
  }

  /** All that needs a person, the worst first. None means that all was seen, and is well. */
  problems(options: Options<{ node?: string }> = {}): Promise<ProblemList> {
    return this.transport.send("GET /v1/problems", {}, options);
  }

  /** By part of `namespace/name`, or of a container's name in Docker. */
  findPods(options: Options<{ name: string }>): Promise<PodMatchList> {
    return this.transport.send("GET /v1/fleet/pods", {}, options);
  }

  /** The latest refusals and the waiting pods of all nodes, newest first. */
  refusals(
    options: Options<
      PageSize &
        PortSearch & {
          pod?: string;
          reason?: string;
          state?: Refusal["state"];
          sinceSeconds?: number;
        }
    > = {},
  ): Promise<RefusalList> {
    return this.transport.send("GET /v1/refusals", {}, options);
  }

  /** Those that are unassigned, or were bound or placed. */
  scheduledPods(options: Options<PageSize & Lenient> = {}): AsyncGenerator<StoredPod> {
    return this.list("GET /v1/pods", {}, options);
  }

  /** Keeps a Deployment, ReplicaSet, ReplicationController or DaemonSet up. */
  putWorkload(
    workload: WorkloadRef,
    body: Manifest,
    options: Options<ChangeOptions & Pick<Assuming, "assumeConfig">> = {},
  ): Promise<StoredWorkload> {
    return this.transport.send(`PUT ${WORKLOAD}`, workload, options, body);
  }

  getWorkload(workload: WorkloadRef, options: Options = {}): Promise<StoredWorkload> {
    return this.transport.send(`GET ${WORKLOAD}`, workload, options);
  }

  deleteWorkload(
    workload: WorkloadRef,
    options: Options<ChangeOptions> = {},
  ): Promise<StoredWorkload> {
    return this.transport.send(`DELETE ${WORKLOAD}`, workload, options);
  }

  /** The current one first. */
  revisions(workload: WorkloadRef, options: Options = {}): AsyncGenerator<WorkloadRevision> {
    return this.list(`GET ${WORKLOAD}/revisions`, workload, options);
  }

  /** Goes back to the last version that served. */
  undoWorkload(
    workload: WorkloadRef,
    options: Options<ChangeOptions & { toRevision?: number }> = {},
  ): Promise<StoredWorkload> {
    return this.transport.send(`POST ${WORKLOAD}/undo`, workload, options);
  }

  /**
   * Takes one ready replica out of a Deployment. If none is ready, it throws an `ApiError` of code 409.
   * Pass the answer to `renew` and `deletePod`.
   *
   * @example
   * const server = await client.allocate({ namespace: "default", name: "arena" }, { key: match.id });
   * tellPlayers(server.address, server.ports.game);
   */
  allocate(
    workload: WorkloadRef,
    { signal, key = crypto.randomUUID(), ttlSeconds }: Options<AllocateOptions> = {},
  ): Promise<Allocation> {
    return this.transport.send(
      `POST ${WORKLOAD}/allocations`,
      workload,
      { signal },
      { key, ttlSeconds },
    );
  }

  /** Its pods, by node. `metadata.continue` leads to those of further nodes. */
  replicas(
    workload: WorkloadRef,
    options: Options<{ continue?: string }> = {},
  ): Promise<List<StoredPod>> {
    return this.transport.send(`GET ${WORKLOAD}/pods`, workload, options);
  }

  workloads(options: Options<PageSize & Lenient> = {}): AsyncGenerator<StoredWorkload> {
    return this.list("GET /v1/workloads", {}, options);
  }

  /** The workloads that use it roll. With `more`, they wait some seconds for further changes. */
  putConfig(
    config: ConfigRef,
    body: Manifest,
    options: Options<{ dryRun?: boolean; more?: boolean }> = {},
  ): Promise<StoredConfig> {
    return this.transport.send(`PUT ${configRoute(config)}`, config, options, body);
  }

  /** A Secret comes without its values. */
  getConfig(config: ConfigRef, options: Options = {}): Promise<StoredConfig> {
    return this.transport.send(`GET ${configRoute(config)}`, config, options);
  }

  deleteConfig(config: ConfigRef, options: Options = {}): Promise<StoredConfig> {
    return this.transport.send(`DELETE ${configRoute(config)}`, config, options);
  }

  configs(
    kind: ConfigRef["kind"],
    options: Options<PageSize & Lenient> = {},
  ): AsyncGenerator<StoredConfig> {
    return this.list(`GET ${CONFIG_PATHS[kind]}`, {}, options);
  }

  /** The ready pods on live nodes, from the fleet view. `port` is a port's name. */
  endpoints(
    options: Options<PageSize & { labelSelector?: string; namespace?: string; port?: string }> = {},
  ): AsyncGenerator<Endpoint> {
    return this.list("GET /v1/endpoints", {}, options);
  }

  async rememberPending(pods: object[], options: Options = {}): Promise<void> {
    await this.transport.send("POST /v1/kubernetes/pending", {}, options, { items: pods });
  }

  /** For a Kubernetes pod that is about to get the node in its `spec.nodeName`. */
  guard(
    pod: object,
    options: Options<{ dryRun?: boolean; audit?: boolean; ifReported?: boolean }> = {},
  ): Promise<Decision> {
    return this.transport.send("POST /v1/kubernetes/grants", {}, options, pod);
  }

  /** For kube-sync: the nodes that have pools or taken ports which their cluster cannot know of. */
  besideCluster(options: Options = {}): Promise<{ items: BesideCluster[] }> {
    return this.transport.send("GET /v1/kubernetes/nodes", {}, options);
  }

  /** For kube-sync, whose replicas count each other's picks. */
  offerTickets(offer: TicketOffer, options: Options = {}): Promise<TicketAnswer> {
    return this.transport.send("POST /v1/kubernetes/tickets", {}, options, offer);
  }

  /** For a node that its cluster has deleted. */
  leaveCluster(node: string, options: Options = {}): Promise<{ message: string }> {
    return this.transport.send("DELETE /v1/kubernetes/nodes/{node}", { node }, options);
  }

  createToken(
    request: { role: Role; name?: string; node?: string; namespace?: string; ttlSeconds?: number },
    options: Options = {},
  ): Promise<Token> {
    return this.transport.send("POST /v1/tokens", {}, options, request);
  }

  createInvitation(
    request: { node?: string; labels?: object; ttlSeconds?: number },
    options: Options = {},
  ): Promise<InvitationToken> {
    return this.transport.send("POST /v1/invitations", {}, options, request);
  }

  /** The client's own token is not looked at. */
  join(
    request: { invitation: string; node: string; arch?: string },
    options: Options = {},
  ): Promise<Token> {
    return this.transport.send("POST /v1/join", {}, options, request);
  }

  leave(node: string, options: Options = {}): Promise<{ message: string }> {
    return this.transport.send(`POST ${NODE}/leave`, { node }, options);
  }

  tokens(options: Options<PageSize> = {}): AsyncGenerator<TokenRecord> {
    return this.list("GET /v1/tokens", {}, options);
  }

  revokeToken(id: string, options: Options = {}): Promise<{ message: string }> {
    return this.transport.send("DELETE /v1/tokens/{id}", { id }, options);
  }

  /** The tokens of a role that were made without an id. */
  revokeRole(role: Role, options: Options = {}): Promise<{ message: string }> {
    const query: Options<{ role: Role }> = { ...options, role };
    return this.transport.send("DELETE /v1/tokens", {}, query);
  }

  revokeTokens(node: string, options: Options = {}): Promise<{ message: string }> {
    return this.transport.send(`DELETE ${NODE}/tokens`, { node }, options);
  }

  private async *list<Item, Route extends RouteName>(
    route: Route,
    params: Params<Route>,
    { onUnanswered, ...options }: Options<Lenient>,
  ): AsyncGenerator<Item> {
    const query = { ...options, partial: onUnanswered && true };
    const told = new Set<string>();
    for await (const page of this.transport.pages<List<Item>, Route>(route, params, query)) {
      for (const error of page.metadata.unanswered ?? [])
        if (told.size < told.add(error).size) onUnanswered?.(error);
      yield* page.items;
    }
  }
}

/** A pod's route on its node, or else in the directory. */
function podRoute({ node }: PodRef): `${"/v1" | typeof NODE}/pods/{namespace}/{name}` {
  return `${node === undefined ? "/v1" : NODE}/pods/{namespace}/{name}`;
}

function configRoute({ kind }: ConfigRef): `/v1/${"configmaps" | "secrets"}/{namespace}/{name}` {
  return `${CONFIG_PATHS[kind]}/{namespace}/{name}`;
}

function partsOf({ node = "", namespace, name }: PodRef): Required<PodRef> {
  return { node, namespace, name };
}

/** A list as an array: all of it, or its first `most` items. */
export async function collect<Item>(
  items: AsyncIterable<Item>,
  most = Number.POSITIVE_INFINITY,
): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) if (all.push(item) >= most) break;
  return all;
}
