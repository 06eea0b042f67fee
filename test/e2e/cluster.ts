// Three instances of `serve --cluster` on a MinIO of their own.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { Client } from "../../src/client";
import { times } from "../support/pods";
import { CLI, eventually, folder, ROOT, start, TOKEN, whenReady } from "../support/processes";

export const SECRETS = {
  PORTLEDGER_ADMIN_TOKEN: TOKEN,
  PORTLEDGER_CLUSTER_KEY: "a-key-that-all-instances-have-in-common",
  AWS_ACCESS_KEY_ID: "lab-access-key",
  AWS_SECRET_ACCESS_KEY: "lab-secret-key",
};

let nextPort = 18_000;

export async function startBucket() {
  const data = folder();
  mkdirSync(join(data, "ledger"));
  const address = `127.0.0.1:${nextPort++}`;
  const { child } = start(
    join(process.env.LAB_HOME, "minio/bin/minio"),
    ["server", data, "--address", address],
    {
      env: {
        MINIO_UPDATE: "off",
        MINIO_BROWSER: "off",
        MINIO_ROOT_USER: SECRETS.AWS_ACCESS_KEY_ID,
        MINIO_ROOT_PASSWORD: SECRETS.AWS_SECRET_ACCESS_KEY,
      },
    },
  );
  onTestFinished(() => void child.kill("SIGKILL"));
  await eventually(
    async () => expect((await fetch(`http://${address}/minio/health/cluster`)).status).toBe(200),
    60_000,
  );
  return {
    signal: (name) => child.kill(name),
    env: { ...SECRETS, AWS_ENDPOINT_URL: `http://${address}` },
  };
}

/** A copy of the build whose lease is shorter, by workerd's setting for tests. */
function withShorterLease(divisor) {
  const root = folder({ "package.json": { type: "module" } });
  cpSync(join(ROOT, "dist"), root, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(root, "node_modules"));
  const file = readdirSync(root)
    .filter((name) => name.endsWith(".js"))
    .map((name) => join(root, name))
    .find((path) => readFileSync(path, "utf8").includes("cluster = ()"));
  writeFileSync(
    file,
    readFileSync(file, "utf8").replace(
      "cluster = ()",
      `cluster = (unsafeTimeDivisor = ${divisor})`,
    ),
  );
  return join(root, "cli.js");
}

export class Instance {
  port = nextPort++;
  peerPort = nextPort++;
  data = folder();
  url = `http://127.0.0.1:${this.port}`;
  client = new Client({ url: this.url, token: TOKEN, retries: 0 });
  env = { PORTLEDGER_URL: this.url, PORTLEDGER_TOKEN: TOKEN };

  constructor(bucket, program = CLI, args = []) {
    Object.assign(this, { bucket, program, args });
    onTestFinished(() => void this.running?.child.kill("SIGKILL"));
    onTestFailed(() =>
      console.log(`the end of the log of ${this.url}:\n${this.running?.stderr.slice(-1500)}`),
    );
  }

  async start() {
    const flags = `serve --cluster s3://ledger/test --port ${this.port} --peer-address 127.0.0.1:${this.peerPort}`;
    this.running = start(
      process.execPath,
      [this.program, ...flags.split(" "), "--data", this.data, ...this.args],
      { env: this.bucket.env },
    );
    await whenReady(this.running);
    return this;
  }

  /** To workerd and to `serve`, as when the whole machine does it. */
  signal(name) {
    const { pid } = this.running.child;
    const children = execFileSync("sh", ["-c", `pgrep -P ${pid} || true`], { encoding: "utf8" })
      .split("\n")
      .filter(Boolean);
    for (const each of [pid, ...children]) process.kill(Number(each), name);
  }

  async destroy() {
    this.signal("SIGKILL");
    await this.running.exited;
    rmSync(this.data, { recursive: true, force: true, maxRetries: 10 });
    // The kernel may take a moment to close workerd's sockets.
    await eventually(() =>
      once(
        createServer().listen(this.peerPort, "127.0.0.1", function () {
          this.close();
        }),
        "close",
      ),
    );
  }

  async stop() {
    this.running.child.kill("SIGTERM");
    expect(await this.running.exited).toBe(0);
  }

  readiness() {
    return fetch(`${this.url}/readyz`, { signal: AbortSignal.timeout(1000) }).then(
      ({ status }) => status,
      () => 0,
    );
  }
}

export async function startCluster({ timeDivisor } = {}) {
  const bucket = await startBucket();
  const program = timeDivisor && withShorterLease(timeDivisor);
  return {
    bucket,
    instances: await Promise.all(times(3, () => new Instance(bucket, program).start())),
  };
}

/** What a load balancer does: it takes turns among the instances whose last probe was good, and repeats nothing. */
export function balancer(instances) {
  let [ready, turn] = [instances, 0];
  const timer = setInterval(async () => {
    const statuses = await Promise.all(instances.map((each) => each.readiness()));
    ready = instances.filter((_, index) => statuses[index] === 200);
  }, 500);
  onTestFinished(() => clearInterval(timer));
  return () => ready[turn++ % ready.length] ?? instances[0];
}
