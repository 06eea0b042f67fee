// How long a host port takes to pass from a deleted pod to its successor, with a real scheduler, and
// how long a pod without one takes to be bound. One cluster has three namespaces: without a webhook,
// with the direct one, and with those of the chart.

import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, createServer, request } from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { loadAll } from "js-yaml";
import { freePort, LAB_HOME, withApiServer } from "./api-server.js";
import { atMost, CLI, caller, interleaved, pod, TOKEN, timed, withService } from "./harness.js";

const HANDOVERS = 50;
const PLAIN_PODS = 400;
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

/** As the chart has them, but for where they are. */
function chartWebhooks(kind, url, caBundle) {
  const chart = join(import.meta.dirname, "../deploy");
  const values = "audit=false,namespaces.include={in-cluster}";
  const text = execFileSync(join(LAB_HOME, "helm/bin/helm"), [
    "template",
    "bench",
    chart,
    "--set",
    values,
  ]);
  const { webhooks } = loadAll(`${text}`).find(
    (each) => each?.kind === `${kind}WebhookConfiguration`,
  );
  return webhooks.map((each) => ({ ...each, clientConfig: { url, caBundle } }));
}

/** The least that any guard of bindings costs: a webhook that allows all at once. */
async function startIdleWebhook(cwd) {
  const [cert, key] = ["cert", "key"].map((name) => readFileSync(join(cwd, name)));
  const server = createServer({ cert, key }, async (asked, answer) => {
    const { apiVersion, kind, request } = await json(asked);
    answer.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: true } }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `https://127.0.0.1:${server.address().port}`;
}

async function setUp({ call, cwd, start }, url) {
  const port = await freePort();
  const env = { PORTLEDGER_URL: url, PORTLEDGER_TOKEN: TOKEN, NODE_EXTRA_CA_CERTS: "cert" };
  start(
    "kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=10000 --kube-api-burst=10000",
  );
  start(
    `${process.execPath} ${CLI} kube-sync --kubeconfig kubeconfig --webhook 127.0.0.1:${port} --tls-cert cert --tls-key key`,
    env,
  );
  const allocatable = { cpu: "4", memory: "4Gi", pods: "110" };
  await call("POST", "/api/v1/nodes", { metadata: { name: "node" }, status: { allocatable } });
  for (const name of WAYS) await call("POST", "/api/v1/namespaces", { metadata: { name } });
  const ca = readFileSync(join(cwd, "cert"), "base64");
  const inCluster = (kind, path) => chartWebhooks(kind, `https://127.0.0.1:${port}/${path}`, ca);
  const configure = (kind, webhooks) =>
    call("POST", `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`, {
      metadata: { name: "bench" },
      webhooks,
    });
  await call("POST", "/api/v1/namespaces", { metadata: { name: "floor" } });
  const floor = webhook("floor", await startIdleWebhook(cwd), ca);
  floor.rules[0].resources = ["pods/binding"];
  await configure("mutating", inCluster("Mutating", "mutate"));
  await configure("validating", [
    ...inCluster("Validating", "validate"),
    floor,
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

/** From the start of its creation until a watch shows it bound. */
async function bindingPlain({ call, stream }, namespace) {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const bound = new EventEmitter();
  const input = (await stream(`${pods}?watch=true&resourceVersion=0`)).on("error", () => {});
  createInterface({ input })
    .on("error", () => {})
    .on("line", (line) => {
      const { metadata, spec } = JSON.parse(line).object;
      if (spec.nodeName) bound.emit(metadata.name);
    });
  return async (round) => {
    const name = `plain-${round}`;
    const body = { metadata: { name }, spec: { containers: [{ name: "app", image: "app" }] } };
    const ms = await timed(() => Promise.all([once(bound, name), call("POST", pods, body)]));
    await call("DELETE", `${pods}/${name}?gracePeriodSeconds=0`);
    await pause(5);
    return ms;
  };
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
      const [bare, floor, charted] = await interleaved(PLAIN_PODS, [
        await bindingPlain(cluster, "none"),
        await bindingPlain(cluster, "floor"),
        await bindingPlain(cluster, "in-cluster"),
      ]);
      const detail = `${charted.toFixed(1)} ms against ${bare.toFixed(1)} ms, and ${floor.toFixed(1)} ms with a webhook that does nothing`;
      return [
        ...results,
        atMost(
          "the chart: creating and binding a pod without a host port",
          charted / bare,
          1.1,
          detail,
        ),
      ];
    };
    return withService(measure, ["--tls-cert", cert, "--tls-key", key]);
  });
}
