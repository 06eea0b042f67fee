import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { caller } from "./harness.js";

const BIN = join(process.env.LAB_HOME ?? join(homedir(), ".cache/portledger-lab"), "env/bin");

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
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
  const children = [
    `etcd --listen-client-urls=${etcd} --advertise-client-urls=${etcd} --listen-peer-urls=${peer}`,
    `kube-apiserver --etcd-servers=${etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=${port}
     --endpoint-reconciler-type=none --tls-cert-file=cert --tls-private-key-file=key --cert-dir=. --token-auth-file=tokens
     --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=bench
     --service-account-key-file=key --service-account-signing-key-file=key --disable-admission-plugins=ServiceAccount`,
  ].map((line) => {
    const [program, ...args] = line.split(/\s+/);
    const child = spawn(join(BIN, program), args, { cwd, stdio: "ignore" });
    return { child, exited: once(child, "exit") };
  });
  try {
    const agent = new Agent({ keepAlive: true, ca: readFileSync(join(cwd, "cert")) });
    const call = caller(`https://127.0.0.1:${port}`, token, { request, agent });
    const ready = () =>
      call("GET", "/readyz").then(() => call("GET", "/api/v1/namespaces/default"));
    for (let tries = 0; !(await ready().catch(() => false)); tries++) {
      if (tries > 120) throw new Error("kube-apiserver did not start");
      await pause(500);
    }
    return await work({ call });
  } finally {
    for (const { child } of children) child.kill("SIGKILL");
    await Promise.all(children.map(({ exited }) => exited));
    rmSync(cwd, { recursive: true, force: true });
  }
}
