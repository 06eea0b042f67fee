// From the start of `apply` to an app's first answer: on a joined host, and in a cluster with the same kubelet.

import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { LAB_HOME, withApiServer } from "./api-server.js";
import { CLI, costRatio, interleaved, list, TOKEN, timed, withService } from "./harness.js";

const ROUNDS = 20;
const SELF = fileURLToPath(import.meta.url);
const lab = (script) => fileURLToPath(new URL(`../test/e2e/lab/${script}`, import.meta.url));

function app(round) {
  const name = `web-${round}`;
  const container = {
    name,
    image: "localhost/busybox:lab",
    command: "httpd -f -p 80 -h /w".split(" "),
    ports: [{ containerPort: 80, hostPort: 8000 + round }],
    envFrom: [{ secretRef: { name } }],
    volumeMounts: [{ name, mountPath: "/w" }],
  };
  const spec = {
    containers: [container],
    volumes: [{ name, configMap: { name } }],
    terminationGracePeriodSeconds: 0,
  };
  const template = { metadata: { labels: { name } }, spec };
  const named = { apiVersion: "v1", metadata: { name } };
  const items = [
    { ...named, kind: "ConfigMap", data: { "index.html": name } },
    { ...named, kind: "Secret", stringData: { PASSWORD: name } },
    {
      ...named,
      apiVersion: "apps/v1",
      kind: "Deployment",
      spec: { selector: { matchLabels: { name } }, template },
    },
  ];
  return JSON.stringify({ apiVersion: "v1", ...list(items) });
}

async function run([program, ...args], env, input = "") {
  const running = promisify(execFile)(program, args, { env });
  running.child.stdin.end(input);
  return (await running).stdout;
}

async function until(what, look) {
  for (const deadline = Date.now() + 90_000; !(await look().catch(() => false)); await pause(20))
    if (Date.now() > deadline) throw new Error(`gave up on ${what}`);
}

function starting(command, flags, env, address) {
  return async (round) => {
    const answers = async () => {
      const signal = AbortSignal.timeout(100);
      const response = await fetch(`http://${address}:${8000 + round}`, { signal });
      return (await response.text()) === `web-${round}`;
    };
    const ms = await timed(() =>
      Promise.all([
        run([...command, "apply", ...flags, "-f", "-"], env, app(round)),
        until(address, answers),
      ]),
    );
    await run([...command, "delete", "-f", "-"], env, app(round));
    // At random, so that neither meets its kubelet's timers in step.
    await pause(3000 + 1000 * Math.random());
    return ms;
  };
}

async function measure({ cwd, start, call }) {
  const folders = [0, 1].map(() => mkdtempSync(join(tmpdir(), "portledger-bench-")));
  const env = { PATH: process.env.PATH, HOME: cwd, LAB_HOME };
  const KUBECONFIG = join(cwd, "kubeconfig");
  const machines = [
    spawn(lab("kubelet.sh"), [folders[0], "", ""], {
      env: { ...env, KUBECONFIG },
      stdio: "ignore",
    }),
    spawn(lab("host.sh"), [folders[1]], { env, stdio: "ignore" }),
  ];
  for (const program of ["kube-scheduler", "kube-controller-manager"])
    start(`${program} --kubeconfig=kubeconfig --leader-elect=false --secure-port=0`);
  const compare = async ({ url, data }) => {
    const own = { ...env, XDG_STATE_HOME: data, PORTLEDGER_URL: url, PORTLEDGER_TOKEN: TOKEN };
    const portledger = [process.execPath, CLI];
    const [, ...line] = (await run([...portledger, "invite"], own)).trim().split(" ");
    await run([lab("host.sh"), folders[1], "exec", ...portledger, ...line], env);
    await until("the node", async () =>
      `${await call("GET", "/api/v1/nodes")}`.includes("KubeletReady"),
    );
    const kubectl = [join(LAB_HOME, "env/bin/kubectl"), `--kubeconfig=${KUBECONFIG}`];
    const medians = await interleaved(ROUNDS, [
      starting(kubectl, [], env, "10.99.0.1"),
      starting(portledger, ["--keep"], own, "10.98.0.1"),
    ]);
    return [costRatio("from apply to the first answer, against Kubernetes", medians, 1)];
  };
  try {
    await until("the host", async () => existsSync(join(folders[1], "up")));
    return await withService(compare, ["--host", "0.0.0.0"]);
  } finally {
    await Promise.all(machines.map((child) => child.kill() && once(child, "exit")));
    for (const folder of folders) rmSync(folder, { recursive: true, force: true });
  }
}

/** In a network of its own, since kubelets leave bridges and firewall rules behind. */
export function start() {
  if (process.getuid() !== 0 || !existsSync(join(LAB_HOME, "installed")))
    throw new Error("this needs root, and Kubernetes, which npm run test:e2e installs");
  const inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", process.execPath, SELF];
  return JSON.parse(
    execFileSync("unshare", ["--net", ...inside], { stdio: ["ignore", "pipe", "inherit"] }),
  );
}

if (process.argv[1] === SELF) console.log(JSON.stringify(await withApiServer(measure)));
