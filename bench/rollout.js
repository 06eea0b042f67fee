// Workloads that are created and then rolled, on stand-in hosts.

import { setTimeout as pause } from "node:timers/promises";
import { PODS, startScheduler, watchBoundPods, withApiServer } from "./api-server.js";
import {
  atMost,
  caller,
  claim,
  cpuOf,
  interleaved,
  load,
  timed,
  times,
  withService,
} from "./harness.js";
import { READY, withHosts } from "./hosts.js";
import { peakOf } from "./overload.js";

const HOSTS = Number(process.env.HOSTS ?? 1000);
const [DAEMON_SETS, DEPLOYMENTS] = [10, 40];
const REPLICAS = HOSTS / 10;
const PLACEMENTS = 2000;
const LONGEST_MS = 30 * 60_000;

function workload(kind, name, image, spec) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "app", image }] } };
  return {
    ...{ apiVersion: "apps/v1", kind, metadata: { name } },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

async function until(isDone, everyMs) {
  const end = performance.now() + LONGEST_MS;
  while (!(await isDone())) {
    if (performance.now() > end) throw new Error("a rollout did not end in 30 minutes");
    await pause(everyMs);
  }
}

const isRolledOut =
  (count) =>
  ({ metadata, status = {} }) =>
    status.observedGeneration === metadata.generation &&
    [status.replicas, status.updatedReplicas, status.availableReplicas].every((n) => n === count);

export function rollout() {
  return withService((service) =>
    withHosts(service, HOSTS, async (counts) => {
      const { url, pid, tokenFor } = service;
      const call = caller(url, await tokenFor("scheduler"));
      const place = (round) =>
        load(PLACEMENTS, 16, (i) =>
          call("POST", "/v1/placements", claim(`c${round}-${i}`, { name: "game" })),
        ).then(() => pause(5000));
      const roll = async (image) => {
        const updateStrategy = { rollingUpdate: { maxUnavailable: "25%" } };
        for (const each of [
          ...times(DAEMON_SETS, (i) => workload("DaemonSet", `d${i}`, image, { updateStrategy })),
          ...times(DEPLOYMENTS, (i) =>
            workload("Deployment", `w${i}`, image, { replicas: REPLICAS }),
          ),
        ])
          await call("PUT", `/v1/workloads/default/${each.metadata.name}`, each);
        const isDone = (each) => isRolledOut(each.kind === "DaemonSet" ? HOSTS : REPLICAS)(each);
        const listed = async () =>
          JSON.parse(await call("GET", "/v1/workloads", undefined, [200, 429]));
        await until(async () => (await listed()).items?.every(isDone), 1000);
      };
      const cpuFor = async (work) => {
        const before = cpuOf(pid);
        const ms = await timed(work);
        return [cpuOf(pid) - before, ms];
      };
      const [rolling, ms] = await cpuFor(() => roll("app:1").then(() => roll("app:2")));
      const { calls, late, failed, slowestMs } = counts;
      await place(0);
      const [placing] = await cpuFor(() => place(1));
      const pods = DAEMON_SETS * HOSTS + DEPLOYMENTS * REPLICAS;
      const [perReplica, perPlacement] = [rolling / (2 * pods), placing / PLACEMENTS];
      return [
        atMost(
          `calls of ${HOSTS} hosts that time out while ${pods} pods are created and rolled`,
          late,
          0,
          `of ${calls}; ${failed} were refused; the slowest took ${(slowestMs / 1000).toFixed(1)} s, and all of it ${(ms / 1000).toFixed(0)} s`,
        ),
        atMost(
          "CPU for each replica, against a placement",
          perReplica / perPlacement,
          3,
          `${perReplica.toFixed(1)} ms against ${perPlacement.toFixed(1)} ms`,
        ),
        peakOf(pid),
      ];
    }),
  );
}

/** One stand-in does for all kubelets what each would: a bound pod is ready at once, and a deleted one is gone. */
async function startKubernetes(cluster, nodes) {
  const { call, start } = cluster;
  startScheduler(cluster);
  start(`kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
    --controllers=deployment,replicaset --kube-api-qps=100000 --kube-api-burst=100000`);
  const status = { allocatable: { pods: "1000" } };
  await load(nodes, 8, (i) =>
    call("POST", "/api/v1/nodes", { metadata: { name: `h${i}` }, status }),
  );
  await watchBoundPods(cluster, (line) => {
    const { type, object: pod } = JSON.parse(line);
    const path = `${PODS}/${pod.metadata.name}`;
    // A conflict means a later version, of which the watch will tell.
    const send = (...args) => call(...args).catch(() => {});
    if (type === "DELETED" || type === "ERROR") return;
    if (pod.metadata.deletionTimestamp) send("DELETE", `${path}?gracePeriodSeconds=0`);
    else if (pod.status.phase !== "Running")
      send("PUT", `${path}/status`, { ...pod, status: READY });
  });
}

export function controllers() {
  const [nodes, replicas] = [50, 500];
  const web = (round) => workload("Deployment", "web", `app:${round}`, { replicas });
  const rolling = (call, path) => async (round) => {
    await pause(3000);
    return timed(async () => {
      await call("PUT", path, web(round));
      await until(async () => isRolledOut(replicas)(JSON.parse(await call("GET", path))), 50);
    });
  };
  return withApiServer((cluster) =>
    withService((service) =>
      withHosts(service, nodes, async () => {
        if (!cluster) throw new Error("this needs Kubernetes, which npm run test:e2e installs");
        await startKubernetes(cluster, nodes);
        const deployments = "/apis/apps/v1/namespaces/default/deployments";
        await cluster.call("POST", deployments, web(0));
        const own = caller(service.url, await service.tokenFor("scheduler"));
        // The first round, which is not counted, creates it.
        const [theirs, ours] = await interleaved(4, [
          rolling(cluster.call, `${deployments}/web`),
          rolling(own, "/v1/workloads/default/web"),
        ]);
        const what = `the time to roll ${replicas} replicas on ${nodes} hosts, against Kubernetes`;
        const detail = `${(ours / 1000).toFixed(1)} s against ${(theirs / 1000).toFixed(1)} s`;
        return [{ what, value: ours / theirs, detail }];
      }),
    ),
  );
}
