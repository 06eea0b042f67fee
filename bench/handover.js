// How long a host port takes to pass from a deleted pod to its successor, with a real scheduler. One
// cluster has three namespaces: without a webhook, with the direct one, and with that of kube-sync.

import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { freePort, withApiServer } from "./api-server.js";
import { atMost, CLI, caller, interleaved, pod, TOKEN, timed, withService } from "./harness.js";

const HANDOVERS = 50;
const WAYS = ["none", "direct", "in-cluster"];

function webhook(namespace, url, caBundle) {
  return {
    name: `${namespace}.portledger.internal`,
    clientConfig: { url, caBundle },
    rules: [
      {
        apiGroups: [""],
        apiVersions: ["v1"],
        operations: ["CREATE"],
        resources: ["pods", "pods/binding"],
      },
    ],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    sideEffects: "NoneOnDryRun",
    admissionReviewVersions: ["v1"],
  };
}

async function setUp({ call, cwd, start }, url) {
  const port = await freePort();
  const env = { PORTLEDGER_URL: url, PORTLEDGER_TOKEN: TOKEN, NODE_EXTRA_CA_CERTS: "cert" };
  start("kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0");
  start(
    `${process.execPath} ${CLI} kube-sync --kubeconfig kubeconfig --webhook 127.0.0.1:${port} --tls-cert cert --tls-key key`,
    env,
  );
  const allocatable = { cpu: "4", memory: "4Gi", pods: "110" };
  await call("POST", "/api/v1/nodes", { metadata: { name: "node" }, status: { allocatable } });
  for (const name of WAYS) await call("POST", "/api/v1/namespaces", { metadata: { name } });
  const ca = readFileSync(join(cwd, "cert"), "base64");
  const inCluster = (path) => webhook("in-cluster", `https://127.0.0.1:${port}/${path}`, ca);
  const configure = (kind, webhooks) =>
    call("POST", `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`, {
      metadata: { name: "bench" },
      webhooks,
    });
  await configure("mutating", [inCluster("mutate")]);
  await configure("validating", [
    inCluster("validate"),
    webhook("direct", `${url}/v1/kubernetes/validate`, ca),
  ]);
  await pause(5000);
}

/** As a controller does it, but with no pause between the delete and the create. */
function handingOver(call, namespace, port) {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  return (round) =>
    timed(async () => {
      await call("DELETE", `${pods}/p${round - 1}?gracePeriodSeconds=0`, undefined, [200, 404]);
      await call("POST", pods, pod(`p${round}`, port));
      for (
        let polls = 0;
        !JSON.parse(await call("GET", `${pods}/p${round}`)).spec.nodeName;
        polls++
      ) {
        if (polls > 10_000) throw new Error(`a pod in ${namespace} was never bound`);
        await pause(2);
      }
    });
}

export function handover() {
  return withApiServer((cluster) => {
    if (!cluster) throw new Error("this needs Kubernetes, which npm run test:e2e installs");
    const [cert, key] = ["cert", "key"].map((name) => join(cluster.cwd, name));
    const measure = async ({ url }) => {
      await setUp(cluster, url);
      const [none, ...guarded] = await interleaved(
        HANDOVERS,
        WAYS.map((way, index) => handingOver(cluster.call, way, 8000 + index)),
      );
      const ledger = caller(url, TOKEN, { request, agent: new Agent({ ca: readFileSync(cert) }) });
      const results = [];
      for (const [index, ms] of guarded.entries()) {
        const way = WAYS[index + 1];
        const { items } = JSON.parse(
          await ledger("GET", `/v1/nodes/node/events?port=${8001 + index}`),
        );
        const count = (wanted) =>
          items.reduce((sum, { reason, count }) => sum + (reason === wanted ? count : 0), 0);
        if (count("Granted") !== HANDOVERS)
          throw new Error(`the ${way} webhook granted ${count("Granted")} pods`);
        results.push(
          atMost(
            `${way} webhook: false refusals`,
            count("HostPortConflict"),
            0,
            `in ${HANDOVERS} handovers`,
          ),
          atMost(
            `${way} webhook: ms added to a handover`,
            ms - none,
            100,
            `${ms.toFixed(0)} ms against ${none.toFixed(0)} ms`,
          ),
        );
      }
      return results;
    };
    return withService(measure, ["--tls-cert", cert, "--tls-key", key]);
  });
}
