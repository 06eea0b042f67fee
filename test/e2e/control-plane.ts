// A real etcd, API server and schedulers on loopback, set up with the files in examples/kubernetes.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { eventually, folder, ROOT, start } from "../support/processes";

const SERVER = "https://127.0.0.1:6443";
const run = folder({
  "tokens.csv": "admin,admin,admin,system:masters\nscheduler,system:kube-scheduler,scheduler\n",
});
export const [cert, key] = ["ca.crt", "tls.key"].map((name) => join(run, name));
const program = (name) => join(process.env.LAB_HOME, "env/bin", name);

execFileSync(
  "openssl",
  [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=lab".split(
      " ",
    ),
    ...["-addext", "subjectAltName=IP:127.0.0.1,IP:10.99.0.1", "-keyout", key, "-out", cert],
  ],
  { stdio: "ignore" },
);

const signingKey = join(run, "accounts.key");
execFileSync("openssl", [
  "ecparam",
  "-name",
  "prime256v1",
  "-genkey",
  "-noout",
  "-out",
  signingKey,
]);

export function https(url, token, method, body, tls = { ca: readFileSync(cert) }) {
  const type = method === "PATCH" ? "merge-patch+json" : "json";
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": `application/${type}` };
  return new Promise((resolve, reject) => {
    const sent = request(url, { method, headers, ...tls }, async (response) => {
      const answer = await text(response);
      resolve({
        status: response.statusCode,
        warnings: response.headers.warning,
        body: answer.startsWith("{") ? JSON.parse(answer) : answer,
      });
    });
    sent.on("error", reject).end(JSON.stringify(body));
  });
}

export const kube = (method, path, body) => https(SERVER + path, "admin", method, body);

export function kubeconfig(name, token, server = SERVER) {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "lab", cluster: { server, "certificate-authority": cert } }],
    users: [{ name, user: { token } }],
    contexts: [{ name: "lab", context: { cluster: "lab", user: name } }],
    "current-context": "lab",
  };
  writeFileSync(join(run, `${name}.conf`), JSON.stringify(config));
  return join(run, `${name}.conf`);
}

export const kubectl = (...args) =>
  execFileSync(
    program("kubectl"),
    ["--kubeconfig", kubeconfig("admin", "admin"), "--cache-dir", run, ...args],
    { encoding: "utf8" },
  );

export function helm(...args) {
  const env = { KUBECONFIG: kubeconfig("admin", "admin"), HOME: run };
  return start(join(process.env.LAB_HOME, "helm/bin/helm"), args, { env, cwd: ROOT }).done;
}

/** An example with its placeholders filled in. Returns its path. */
export function example(file, values = {}, as = file) {
  const all = {
    "/etc/kubernetes/portledger": run,
    "/etc/kubernetes": run,
    CA_BUNDLE: readFileSync(cert, "base64"),
    ...values,
  };
  const written = readFileSync(join(ROOT, "examples/kubernetes", file), "utf8");
  writeFileSync(
    join(run, as),
    Object.entries(all).reduce((filled, [from, to]) => filled.replaceAll(from, to), written),
  );
  return join(run, as);
}

export function startEtcd() {
  return start(program("etcd"), ["--data-dir", folder(), "--log-level=error"]);
}

export async function startApiServer(...flags) {
  const server = start(program("kube-apiserver"), [
    "--etcd-servers=http://127.0.0.1:2379",
    ...[
      "--bind-address=0.0.0.0",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
    ],
    ...[`--tls-cert-file=${cert}`, `--tls-private-key-file=${key}`, `--cert-dir=${run}`],
    ...[
      `--token-auth-file=${join(run, "tokens.csv")}`,
      "--authorization-mode=RBAC",
      "--service-cluster-ip-range=10.99.0.0/24",
    ],
    ...[
      `--service-account-issuer=${SERVER}`,
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
    ],
    // Most nodes have no kubelet to lift the not-ready taint.
    "--disable-admission-plugins=TaintNodesByCondition",
    // No kube-proxy runs, so a webhook is called at its pod's own address.
    "--enable-aggregator-routing",
    ...flags,
  ]);
  await eventually(async () => {
    for (const path of ["/readyz", "/api/v1/namespaces/default"])
      expect((await kube("GET", path).catch(Object)).status, server.stderr.slice(-500)).toBe(200);
  }, 40_000);
  return server;
}

export async function startControllers() {
  const controllers = start(program("kube-controller-manager"), [
    `--kubeconfig=${kubeconfig("admin", "admin")}`,
    `--root-ca-file=${cert}`,
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=200",
    // It would evict the pods of the nodes that have no kubelet.
    "--controllers=*,-node-lifecycle-controller",
  ]);
  await eventually(
    async () =>
      expect(
        (await kube("GET", "/api/v1/namespaces/default/serviceaccounts/default")).status,
        controllers.stderr.slice(-500),
      ).toBe(200),
    60_000,
  );
  return controllers;
}

/** Nodes without a kubelet. */
export async function addNodes(names, labels) {
  const allocatable = { cpu: "64", memory: "256Gi", pods: "110" };
  const status = {
    allocatable,
    capacity: allocatable,
    conditions: [{ type: "Ready", status: "True" }],
  };
  for (const name of names)
    await kube("POST", "/api/v1/nodes", {
      metadata: { name, labels: { name, ...labels } },
      status,
    });
}

/** With `values`, it has the example's extender. */
export async function startScheduler(name, values) {
  kubeconfig("scheduler", "scheduler");
  const config = example(
    "scheduler.yaml",
    { ...values, "default-scheduler": name },
    `${name}.yaml`,
  );
  if (!values) writeFileSync(config, readFileSync(config, "utf8").split("extenders:")[0]);
  const scheduler = start(program("kube-scheduler"), [
    `--config=${config}`,
    "--leader-elect=false",
    "--secure-port=0",
    "-v=3",
  ]);
  await eventually(() => expect(scheduler.stderr).toContain("Handlers synced"), 60_000);
}
