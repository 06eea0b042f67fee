import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** `BENCH_CLI` measures another build. */
export const CLI =
  process.env.BENCH_CLI ?? fileURLToPath(new URL("../dist/cli.js", import.meta.url));
export const TOKEN = "bench-token-of-ample-length";

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const list = (items) => ({ kind: "List", items });
export const claim = (name, ...ports) => ({
  kind: "PortClaim",
  metadata: { name },
  spec: { ports },
});

export function pod(name, hostPort, spec = {}) {
  const containers = [{ name: "app", image: "app:1", ports: [{ containerPort: 80, hostPort }] }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { containers, ...spec } };
}

/** Calls over kept-alive connections; any status that is not `expected` ends the benchmark. */
export function caller(
  url,
  token,
  transport = { request, agent: new Agent({ keepAlive: true, timeout: 2000 }) },
) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return (method, path, body, expected = [200, 201]) =>
    new Promise((resolve, reject) => {
      const sent = transport.request(
        url + path,
        { method, headers, agent: transport.agent },
        (response) => {
          const chunks = [];
          response.on("data", (chunk) => chunks.push(chunk));
          response.on("end", () => {
            const text = Buffer.concat(chunks);
            if (expected.includes(response.statusCode)) resolve(text);
            else
              reject(
                new Error(`${method} ${path}: ${response.statusCode} ${text.subarray(0, 400)}`),
              );
          });
        },
      );
      sent.on("error", reject).end(typeof body === "object" ? JSON.stringify(body) : body);
    });
}

/** Runs `work` against a `serve` of its own, on loopback. */
export async function withService(work, args = [], variables = {}) {
  const data = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  const env = { ...process.env, ...variables, PORTLEDGER_ADMIN_TOKEN: TOKEN, XDG_STATE_HOME: data };
  const child = spawn(process.execPath, [CLI, "serve", "--port", "0", "--data", data, ...args], {
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  try {
    const [welcome] = await Promise.race([once(child.stdout, "data"), exited]);
    const [, url] = /ready at (\S+)/.exec(`${welcome}`);
    child.stdout.resume();
    const call = caller(url, TOKEN);
    const tokenFor = async (role, node) =>
      JSON.parse(await call("POST", "/v1/tokens", { role, node })).token;
    return await work({ call, tokenFor, url, data, pid: child.pid });
  } finally {
    child.kill();
    await exited;
    rmSync(data, { recursive: true, force: true });
  }
}

/** In MB. */
export function memoryOf(pid, field = "VmRSS") {
  const [, kib] = new RegExp(`${field}:\\s+(\\d+)`).exec(
    readFileSync(`/proc/${pid}/status`, "utf8"),
  );
  return (kib * 1024) / 1e6;
}

const childrenOf = (pid) =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ").filter(Boolean);

/** `serve` and the workerd under it. */
export function memoryOfService(pid, field) {
  return [pid, ...childrenOf(pid)].reduce((sum, each) => sum + memoryOf(each, field), 0);
}

/** In milliseconds, with its children. */
export function cpuOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  const own = 10 * (Number(fields[11]) + Number(fields[12]));
  return childrenOf(pid).reduce((sum, each) => sum + cpuOf(each), own);
}

/** In MB. */
export function diskOf(folder) {
  const sizes = readdirSync(folder, { recursive: true }).map(
    (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  return sizes.reduce((a, b) => a + b) / 1e6;
}

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[
    Math.min(values.length - 1, Math.floor(values.length * share))
  ];
}

export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/**
 * The median of what each variant returns. They take turns, so that whatever else the machine does
 * falls on all alike; the first fifth of the rounds only warms up.
 */
export async function interleaved(rounds, variants) {
  const samples = variants.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < variants.length; turn++) {
      const index = (round + turn) % variants.length;
      const sample = await variants[index](round);
      if (round >= rounds / 5) samples[index].push(sample);
    }
  }
  return samples.map((each) => quantile(each, 0.5));
}

/** A result: `value` against a target, with the figures that it came from. */
export function atMost(what, value, target, detail) {
  return { what, value, target: `<= ${target}`, met: value <= target, detail };
}

export function atLeast(what, value, target, detail) {
  return { what, value, target: `>= ${target}`, met: value >= target, detail };
}

export function costRatio(what, [base, other], target) {
  return atMost(what, other / base, target, `${other.toFixed(2)} ms against ${base.toFixed(2)} ms`);
}

/** Runs `request(0..count)` over some connections. Returns the rate and each latency. */
export async function load(count, connections, request) {
  const latencies = [];
  let next = 0;
  const ms = await timed(() =>
    Promise.all(
      times(connections, async () => {
        while (next < count) latencies.push(await timed(() => request(next++)));
      }),
    ),
  );
  return { perSecond: (count * 1000) / ms, latencies };
}
