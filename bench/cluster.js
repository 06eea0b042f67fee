// Three instances on a MinIO of their own, beside a single `serve`. All share this machine's cores and disk.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { interleaved, load, pod, quantile, timed, withService } from "./harness.js";

const MINIO = join(
  process.env.LAB_HOME ?? join(homedir(), ".cache/portledger-lab"),
  "minio/bin/minio",
);

async function until(action) {
  for (let tries = 0; ; tries++) {
    try {
      return await action();
    } catch (error) {
      if (tries === 600) throw error;
      await pause(100);
    }
  }
}

async function withBucket(work) {
  if (!existsSync(MINIO)) throw new Error("this needs MinIO, which npm run test:e2e installs");
  const data = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  mkdirSync(join(data, "ledger"));
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const address = `127.0.0.1:${probe.address().port}`;
  probe.close();
  const [user, password] = ["bench-user", "bench-password"];
  const env = {
    HOME: data,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
    MINIO_ROOT_USER: user,
    MINIO_ROOT_PASSWORD: password,
  };
  const minio = spawn(MINIO, ["server", data, "--address", address], { env, stdio: "ignore" });
  try {
    await until(
      async () =>
        (await fetch(`http://${address}/minio/health/cluster`)).ok ||
        Promise.reject(new Error("MinIO is not ready")),
    );
    const variables = {
      ...Object.fromEntries(
        Object.keys(process.env)
          .filter((name) => name.startsWith("AWS_"))
          .map((name) => [name, undefined]),
      ),
      ...{
        AWS_ENDPOINT_URL: `http://${address}`,
        AWS_ACCESS_KEY_ID: user,
        AWS_SECRET_ACCESS_KEY: password,
      },
      PORTLEDGER_CLUSTER_KEY: "k".repeat(32),
    };
    return await work((inner) =>
      withService(
        inner,
        ["--cluster", "s3://ledger/bench", "--peer-address", "127.0.0.1:0"],
        variables,
      ),
    );
  } finally {
    minio.kill("SIGKILL");
    await once(minio, "exit");
    rmSync(data, { recursive: true, force: true });
  }
}

let serial = 0;
const admit = ({ call }, node) =>
  call("POST", `/v1/nodes/${node}/pods`, pod(`p${++serial}`, 1000 + (serial % 60_000)));
const figure = (what, value, detail) => ({ what, value, detail });

/** The seconds until `node` takes a write through `other`, after its own instance has got `signal`. */
async function takeover(owner, other, node, signal) {
  await admit(owner, node);
  await admit(other, node);
  process.kill(owner.pid, signal);
  let longest = 0;
  // An instance that is stopped hands over at a moment of its own.
  for (const end = Date.now() + 6000; Date.now() < end; )
    longest = Math.max(longest, await timed(() => until(() => admit(other, node))));
  return longest / 1000;
}

export function cluster() {
  return withBucket((withInstance) =>
    withService((single) =>
      withInstance((a) =>
        withInstance((b) =>
          withInstance(async (c) => {
            // An object runs on the instance that first calls it.
            await admit(a, "here");
            await admit(b, "there");
            const latency = (service, node) => async () =>
              quantile((await load(100, 1, () => admit(service, node))).latencies, 0.5);
            const [alone, own, routed] = await interleaved(10, [
              latency(single, "here"),
              latency(a, "here"),
              latency(a, "there"),
            ]);
            const rate = (services) => async () =>
              (await load(800, 16, (i) => admit(services[i % services.length], `n${i % 20}`)))
                .perSecond;
            const [singleRate, clusterRate] = await interleaved(5, [
              rate([single]),
              rate([a, b, c]),
            ]);
            const stopped = await takeover(c, a, "stopped", "SIGTERM");
            const killed = await takeover(b, a, "killed", "SIGKILL");
            const restarted = await timed(() => withService((again) => admit(again, "here")));
            const against = (ms) => `${ms.toFixed(1)} ms against ${alone.toFixed(1)} ms`;
            return [
              figure(
                "a write on the node's own instance against a single serve",
                own / alone,
                against(own),
              ),
              figure(
                "a write through another instance against a single serve",
                routed / alone,
                against(routed),
              ),
              figure(
                "admissions from 16 callers against a single serve",
                clusterRate / singleRate,
                `${clusterRate.toFixed(0)}/s against ${singleRate.toFixed(0)}/s`,
              ),
              figure("the longest wait for a write while its instance stops", stopped, "seconds"),
              figure(
                "the same after kill -9",
                killed,
                `seconds; a single serve starts, writes and stops in ${(restarted / 1000).toFixed(1)} s, if its disk is there`,
              ),
            ];
          }),
        ),
      ),
    ),
  );
}
