import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { caller, TOKEN } from "./harness.js";

export const LAB_HOME = process.env.LAB_HOME ?? join(homedir(), ".cache/portledger-lab");
const BIN = join(LAB_HOME, "env/bin");

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** With its rate limit lifted. */
export function startScheduler({ cwd, start }) {
  const clientConnection = { kubeconfig: "kubeconfig", qps: 100_000, burst: 100_000 };
  const config = {
    apiVersion: "kubescheduler.config.k8s.io/v1",
    kind: "KubeSchedulerConfiguration",
    clientConnection,
  };
  writeFileSync(join(cwd, "scheduler"), JSON.stringify(config));
  start("kube-scheduler --config=scheduler --leader-elect=false --secure-port=0");
}

export const PODS = "/api/v1/namespaces/default/pods";

/** The API server ends a watch that falls behind, so it is taken up again where it stopped. */
export async function watchBoundPods(cluster, onLine, from = 0) {
  const input = await cluster.stream(
    `${PODS}?watch=true&resourceVersion=${from}&fieldSelector=spec.nodeName!=`,
  );
  let last = from;
  input.on("end", () => void watchBoundPods(cluster, onLine, last));
  createInterface({ input })
    .on("error", () => {})
    .on("line", (line) => {
      last = /"resourceVersion":"(\d+)"/.exec(line)?.[1] ?? last;
      onLine(line);
    });
}

/** kube-apiserver on etcd, if `npm run test:e2e` has installed them; else `work` gets nothing. */
export async function withApiServer(work) {
  if (!existsSync(join(BIN, "kube-apiserver"))) return work(undefined);
  const cwd = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  const [etcd, peer, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const token = crypto.randomUUID();
  writeFileSync(join(cwd, "tokens"), `${token},admin,admin,system:masters`);
  execFileSync("openssl", "ecparam -name prime256v1 -genkey -noout -out key".split(" "), { cwd });
  execFileSync(
    "openssl",
    "req -x509 -key key -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -out cert".split(" "),
    { cwd },
  );
  const write = (name, kind, apiVersion, content) =>
    writeFileSync(join(cwd, name), JSON.stringify({ kind, apiVersion, ...content }));
  write("kubeconfig", "Config", "v1", {
    clusters: [
      {
        name: "c",
        cluster: {
          server: `https://127.0.0.1:${port}`,
          "certificate-authority": join(cwd, "cert"),
        },
      },
    ],
    // The second is what the API server shows a webhook.
    users: [
      { name: "u", user: { token } },
      { name: "*", user: { token: TOKEN } },
    ],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  });
  const apiVersion = "apiserver.config.k8s.io/v1";
  const configuration = {
    apiVersion,
    kind: "WebhookAdmissionConfiguration",
    kubeConfigFile: join(cwd, "kubeconfig"),
  };
  write("admission", "AdmissionConfiguration", apiVersion, {
    plugins: [{ name: "ValidatingAdmissionWebhook", configuration }],
  });
  const children = [];
  const start = (line, env) => {
    const [program, ...args] = line.split(/\s+/);
    const child = spawn(resolve(BIN, program), args, { cwd, env, stdio: "ignore" });
    children.push({ child, exited: once(child, "exit") });
  };
  start(
    `etcd --listen-client-urls=${etcd} --advertise-client-urls=${etcd} --listen-peer-urls=${peer}`,
  );
  start(`kube-apiserver --etcd-servers=${etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=${port}
     --endpoint-reconciler-type=none --tls-cert-file=cert --tls-private-key-file=key --cert-dir=. --token-auth-file=tokens
     --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=bench
     --service-account-key-file=key --service-account-signing-key-file=key --admission-control-config-file=admission
     --disable-admission-plugins=ServiceAccount,TaintNodesByCondition`);
  try {
    const agent = new Agent({ keepAlive: true, ca: readFileSync(join(cwd, "cert")) });
    const call = caller(`https://127.0.0.1:${port}`, token, { request, agent });
    const ready = () =>
      call("GET", "/readyz").then(() => call("GET", "/api/v1/namespaces/default"));
    for (let tries = 0; !(await ready().catch(() => false)); tries++) {
      if (tries > 120) throw new Error("kube-apiserver did not start");
      await pause(500);
    }
    const stream = (path) =>
      new Promise((answered) =>
        request(
          `https://127.0.0.1:${port}${path}`,
          { agent, headers: { Authorization: `Bearer ${token}` } },
          answered,
        ).end(),
      );
    return await work({ call, cwd, start, stream });
  } finally {
    for (const { child } of children) child.kill("SIGKILL");
    await Promise.all(children.map(({ exited }) => exited));
    rmSync(cwd, { recursive: true, force: true });
  }
}
