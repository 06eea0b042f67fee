import { CoreV1Api, KubeConfig, Watch } from "@kubernetes/client-node";
import pMap from "p-map";
import { ApiError, type Client } from "../../client";
import { sleep } from "../../client/transport";
import { KUBERNETES } from "../../core/pod/origin";
import { plural } from "../../core/text";
import { connect } from "../connect";
import { isBadNode } from "../fleet/lookup";
import { interruption } from "../interruption";
import { backoffMs, log } from "../log";
import { EXIT, reasonOf, UsageError } from "../terminal";
import { Cluster, type KubePod, trim, UNBOUND } from "./cluster";

const PAGE = 500;
const FLUSH_MS = 200;
const WATCH_SECONDS = 300;
/** Everything is told again this often, which renews pending pods and heals lost data. */
const FULL_ROUND_MS = 5 * 60_000;

export async function kubeSync(flags: { kubeconfig?: string; once?: boolean }): Promise<number> {
  const { kubeconfig, once } = flags;
  const client = connect();
  const config = new KubeConfig();
  if (kubeconfig) config.loadFromFile(kubeconfig);
  else config.loadFromDefault();
  // The library's last resort is a guess at localhost.
  if (config.getCurrentContext() === "loaded-context" || !config.getCurrentCluster())
    throw new UsageError("no cluster found: pass --kubeconfig, or set KUBECONFIG");

  const cluster = new Cluster();
  if (once) {
    await list(config, cluster);
    await flush(client, cluster, true);
    return EXIT.fine;
  }
  const stopped = interruption();
  const state = { listed: false, version: "", fullRoundAt: 0 };
  await Promise.all([
    keepDoing("the cluster", stopped, async () => {
      if (!state.version) {
        state.version = await list(config, cluster);
        Object.assign(state, { listed: true, fullRoundAt: 0 });
      }
      await watch(config, cluster, state, stopped);
    }),
    keepDoing("the service", stopped, async () => {
      // Before the first list, a report would say that there are no pods.
      if (!state.listed) return;
      const full = Date.now() >= state.fullRoundAt;
      await flush(client, cluster, full);
      if (full) state.fullRoundAt = Date.now() + FULL_ROUND_MS;
    }),
  ]);
  return EXIT.fine;
}

async function keepDoing(
  peer: string,
  stopped: AbortSignal,
  step: () => Promise<void>,
): Promise<void> {
  for (let failures = 0; !stopped.aborted; ) {
    try {
      await step();
      failures = 0;
    } catch (error) {
      log("error", `${peer}: ${reasonOf(error).slice(0, 300)}`);
      failures++;
    }
    await sleep(failures > 0 ? backoffMs(failures, 500) : FLUSH_MS, stopped);
  }
}

/** Returns the version to watch from. */
async function list(config: KubeConfig, cluster: Cluster): Promise<string> {
  const api = config.makeApiClient(CoreV1Api);
  const pods: KubePod[] = [];
  for (let token: string | undefined; ; ) {
    const page = { limit: PAGE, _continue: token };
    const { items, metadata } = await api.listPodForAllNamespaces(page);
    pods.push(...items.flatMap((pod) => trim(pod) ?? []));
    token = metadata?._continue;
    if (token) continue;
    cluster.replace(pods);
    log("info", `listed ${plural(pods.length, "pod")} with host ports`);
    return metadata?.resourceVersion ?? "";
  }
}

/** Follows the pods until the server ends the watch. An expired one clears `state.version`. */
function watch(
  config: KubeConfig,
  cluster: Cluster,
  state: { version: string },
  stopped: AbortSignal,
): Promise<void> {
  const expire = (): void => {
    log("info", "the watch has expired; listing again");
    state.version = "";
  };
  const onEvent = (
    type: string,
    object: KubePod & { metadata?: { resourceVersion?: string } },
  ): void => {
    if (type === "ERROR") expire();
    if (!state.version) return;
    state.version = object.metadata?.resourceVersion ?? "";
    const pod = type === "BOOKMARK" ? undefined : trim(object);
    if (pod) cluster[type === "DELETED" ? "remove" : "put"](pod);
  };
  const query = {
    resourceVersion: state.version,
    allowWatchBookmarks: true,
    timeoutSeconds: WATCH_SECONDS,
  };
  return new Promise((resolve, reject) => {
    // A connection can die without a word.
    const overdue = setTimeout(() => abort(), (WATCH_SECONDS + 30) * 1000);
    const abort = (): void =>
      void opened.then(
        (controller) => controller.abort(),
        () => {},
      );
    const done = (error: unknown): void => {
      clearTimeout(overdue);
      stopped.removeEventListener("abort", abort);
      if (Object(error).statusCode === 410) expire();
      if (error && state.version && !stopped.aborted) reject(error);
      else resolve();
    };
    const opened = new Watch(config).watch("/api/v1/pods", query, onEvent, done);
    opened.catch(done);
    stopped.addEventListener("abort", abort);
    if (stopped.aborted) abort();
  });
}

async function flush(client: Client, cluster: Cluster, full: boolean): Promise<void> {
  if (full) {
    cluster.touchAll();
    // Their last pods may have gone while nobody was watching.
    for await (const { metadata, status } of client.nodes())
      if (status.reporters?.some(({ name }) => name === KUBERNETES))
        cluster.changed.add(metadata.name);
  }
  const send = async (node: string, pods: KubePod[]): Promise<void> => {
    try {
      if (node !== UNBOUND)
        await client.report(node, KUBERNETES, { observedAt: new Date().toISOString(), pods });
      else
        for (let at = 0; at < pods.length; at += PAGE)
          await client.rememberPending(pods.slice(at, at + PAGE));
    } catch (error) {
      // Sending it again would not help, and must not hold up the other nodes.
      const hopeless =
        error instanceof ApiError && [400, 404, 413, 422].includes(error.status.code);
      if (!hopeless && !isBadNode(error)) throw error;
      if (!hopeless) setTimeout(() => cluster.changed.add(node), 30_000).unref();
      log("error", `node ${node}: ${reasonOf(error)}`);
    }
  };
  const tell = (node: string): Promise<void> => cluster.tell(node, (pods) => send(node, pods));
  await pMap([...cluster.changed], tell, { concurrency: 16 });
}
