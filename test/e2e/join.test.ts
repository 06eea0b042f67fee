// A host from its invitation to its leaving, with a real kubelet, containerd and registry.
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { loadAll } from "js-yaml";
import { afterAll, beforeAll, expect, test } from "vitest";
import { base64, configMap, fromSecret, secret } from "../support/configs";
import { follow, stepsOf } from "../support/manual";
import { pod, workload } from "../support/pods";
import { CLI, cli, eventually, folder, ROOT, serve, start, startCli } from "../support/processes";
import { signIn } from "./browser";
import { LOGIN, REGISTRY, startRegistry } from "./registry";

const HOST = join(ROOT, "test/e2e/lab/host.sh");
const BUSYBOX = { image: "localhost/busybox:lab", imagePullPolicy: "Never" };
const run = folder();
const lab = { env: { LAB_HOME: process.env.LAB_HOME } };
const PODS = join(run, "varlib/portledger/pods");
let service, host, invitation;

const soon = (assertion) => eventually(assertion, 90_000);
const onHost = (...command) => start(HOST, [run, "exec", ...command], lab).done;
/** It finds the service, its token and its authority as a person at that machine would. */
const portledger = (line, input) => cli(line.split(" "), { input: JSON.stringify(input) });
const jsonOf = async (line) => JSON.parse((await portledger(`${line} -o json`)).stdout);
const get = (url) => fetch(url, { signal: AbortSignal.timeout(2000) });
const page = async (url) => (await get(url)).text();
const holding = async (text) => (await start("grep", ["-rlF", text, PODS]).done).stdout;
const sh = (script) => ({ ...BUSYBOX, command: ["sh", "-c", script] });
const startService = () =>
  serve({ data: service?.data, port: 8787, env: {}, args: ["--host", "0.0.0.0"] });

async function boot() {
  host = start(HOST, [run], lab);
  await soon(() => expect(existsSync(join(run, "up")), host.stderr).toBe(true));
  // The kernel takes up to a second to show a new link as running.
  await soon(() => expect(networkInterfaces()).toHaveProperty("host0"));
}

async function stop(running) {
  running?.child.kill();
  await running?.exited;
}

/** The example, in the lab's only image, which also serves its variable. */
function shop(greeting = "Open for business") {
  const text = readFileSync(join(ROOT, "examples/shop.yaml"), "utf8");
  const documents = loadAll(text.replace("Open for business", greeting));
  const { spec } = documents.at(-1).spec.template;
  const script = `mkdir /w; echo -n "$DB_PASSWORD" >/w/password; cat /usr/share/nginx/html/index.html >/w/index.html; httpd -f -p 80 -h /w`;
  Object.assign(spec.containers[0], sh(script));
  spec.terminationGracePeriodSeconds = 1;
  return documents;
}

async function shopUrl() {
  const [{ address, ports }, ...others] = (await jsonOf("get endpoints -l app=web")).items;
  expect(others).toEqual([]);
  return `http://${address}:${ports[0].hostPort}`;
}

beforeAll(async () => {
  await boot();
  service = await startService();
});
afterAll(() => stop(host));

test("one pasted line makes a host, whose kubelet is closed to others", async () => {
  const { stdout, stderr } = await portledger("invite --label zone=a");
  invitation = stdout.trim().split(" ").slice(1);
  const joined = await onHost(process.execPath, CLI, ...invitation);
  expect([stderr, joined.stderr, joined.stdout]).toEqual([
    "",
    "",
    expect.stringContaining("node lab-node has joined https://10.98.0.2:8787"),
  ]);
  const { status } = await jsonOf("get node lab-node");
  expect([status.warnings, status.allocatable.pods]).toEqual([undefined, "110"]);
  const units = ["kubelet", "agent"].map(
    (name) => `/etc/systemd/system/portledger-${name}.service`,
  );
  expect(await onHost("systemd-analyze", "verify", ...units)).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
  expect((await onHost("curl", "-sk", "https://127.0.0.1:10250/pods")).stdout).toBe("Unauthorized");
  const ofKubelet = (await onHost("ss", "-Hltnp")).stdout
    .split("\n")
    .filter((line) => line.includes("kubelet"));
  expect(ofKubelet).toEqual([expect.stringContaining("127.0.0.1:10250")]);
});

test("the guide's commands print what it shows", async () => {
  const cwd = folder({ "examples/shop.yaml": shop() });
  symlinkSync(CLI, join(cwd, "portledger"));
  const env = { PATH: `${cwd}:${process.env.PATH}` };
  await follow(stepsOf("docs/masterless.md", "fleet"), { cwd, env });
  await soon(async () => expect((await jsonOf("get pods")).items).toEqual([]));
});

test("an app runs as it was written for a cluster, and rolls when its config changes", async () => {
  const applied = await portledger("apply --keep --wait --timeout 60 -f -", shop());
  expect([applied.code, applied.stderr.match(/\w+(?= "\w+"\) was not applied)/g)]).toEqual([
    0,
    ["Namespace", "Service"],
  ]);
  const pages = async () => {
    const url = await shopUrl();
    return [await page(url), await page(`${url}/password`)];
  };
  await soon(async () =>
    expect(await pages()).toEqual(["<h1>Open for business</h1>\n", "change-me"]),
  );
  expect(
    (await onHost("setpriv", "--reuid=1000", "ls", "/var/lib/portledger/pods")).stderr,
  ).toMatch(/denied/);

  const password = "$(HOME) $$ 'é\"\n\\";
  await portledger("apply -n shop -f -", secret("db", { DB_PASSWORD: password }));
  expect((await portledger("rollout status shop/web --timeout 60")).code).toBe(0);
  await soon(async () => expect((await pages())[1]).toBe(password));
  expect(await holding("change-me")).toBe("");
});

test("volumes have their bytes, modes and group, and cannot be written", async () => {
  const bytes = Buffer.from(Array.from({ length: 256 }, (_, index) => index));
  const script =
    "stat -Lc '%n %a %g' /w/tls/key /w/one; echo x >/w/tls/new; echo $NONE.; httpd -f -p 8000 -h /w";
  const app = pod("files", [], {
    container: {
      ...sh(script),
      ports: [{ containerPort: 8000, hostPort: 8200 }],
      env: [fromSecret("NONE", "none", "none", { optional: true })],
      volumeMounts: [
        { name: "tls", mountPath: "/w/tls" },
        { name: "site", mountPath: "/w/one", subPath: "a.txt" },
      ],
    },
    spec: {
      terminationGracePeriodSeconds: 1,
      securityContext: { runAsUser: 1000, fsGroup: 2000 },
      volumes: [
        {
          name: "tls",
          secret: { secretName: "tls", items: [{ key: "k", path: "key", mode: 0o400 }] },
        },
        { name: "site", configMap: { name: "late", defaultMode: 0o555 } },
      ],
    },
  });
  const tls = secret("tls", {}, { data: { k: bytes.toString("base64") } });
  expect((await portledger("apply --node lab-node -f -", [tls, app])).stderr).toMatch(
    /waits, since ConfigMap default\/late/,
  );
  expect((await portledger("describe pod files")).stdout).toMatch(/late does not exist/);
  await portledger("apply -f -", configMap("late", { "a.txt": "A" }));
  await soon(async () => expect(await page("http://10.98.0.1:8200/one")).toBe("A"));
  expect(Buffer.from(await (await get("http://10.98.0.1:8200/tls/key")).arrayBuffer())).toEqual(
    bytes,
  );
  await soon(async () => expect((await portledger("logs files")).stdout).toContain("Read-only"));
  const { stdout } = await portledger("logs files");
  for (const line of ["/w/tls/key 440 2000\n/w/one 555 2000", "Read-only file system", "\n.\n"])
    expect(stdout).toContain(line);
  const { uid } = (await jsonOf("get pod files")).metadata;
  await portledger("delete pod files");
  await soon(() => expect(readdirSync(join(PODS, ".portledger"))).not.toContain(uid));
});

test("a private image is pulled with its Secret, and not with a wrong one", async () => {
  const image = await startRegistry(join(run, "img/layer.tar"), "team/app");
  const login = (password) =>
    secret(
      "login",
      {
        ".dockerconfigjson": JSON.stringify({
          auths: { [REGISTRY]: { auth: base64(`${LOGIN.username}:${password}`) } },
        }),
      },
      { type: "kubernetes.io/dockerconfigjson" },
    );
  const containers = [
    {
      name: "app",
      image,
      command: ["sh", "-c", "echo $PRIVATE; httpd -f -p 80 -h /bin"],
      ports: [{ containerPort: 80, hostPort: 8300 }],
    },
  ];
  const spec = {
    containers,
    imagePullSecrets: [{ name: "login" }],
    terminationGracePeriodSeconds: 1,
  };
  const strategy = { type: "Recreate" };
  await portledger("apply --keep -f -", [
    login("wrong"),
    workload("Deployment", "private", [], { strategy }, spec),
  ]);
  await soon(async () =>
    expect((await portledger("get workloads -o wide")).stdout).toMatch(/private.*Stuck.*ImagePull/),
  );
  expect((await portledger("describe node lab-node")).stdout).toMatch(
    /cannot pull .*team\/app.*401/,
  );
  await portledger("apply -f -", login(LOGIN.password));
  expect((await portledger("rollout status private --timeout 60")).code).toBe(0);
  expect((await portledger("logs private")).stdout).toBe("yes\n");
  await soon(async () =>
    expect((await jsonOf("get node lab-node")).status.warnings).toBeUndefined(),
  );
});

test("a crash is read without a shell on the host", async () => {
  const containers = [
    { name: "app", ...sh("echo one; echo -e '\\033[2Jtwo'; exit 3") },
    { name: "side", ...sh("while :; do echo tick; sleep 0.2; done") },
  ];
  await portledger(
    "apply --keep -f -",
    workload("Deployment", "crash", [], {}, { containers, terminationGracePeriodSeconds: 1 }),
  );
  await soon(async () =>
    expect((await portledger("logs crash --previous --tail 1")).stdout).toBe("\\u001b[2Jtwo\n"),
  );
  // Through a restart, after which the kubelet has removed the first run.
  for (let tries = 0; tries < 12; tries++) {
    await sleep(1000);
    expect((await portledger("logs crash --previous --tail 2")).stdout).toMatch(/^one\n/);
  }
  const token = readFileSync(join(service.data, "admin-token"), "utf8");
  const { page, shows } = await signIn("https://127.0.0.1:8787", token);
  await shows(/CrashLoop.*default\/crash-\S+ on lab-node.*exit code 3/s);
  await page.getByRole("link", { name: "default/crash", exact: true }).click();
  await shows(/Stuck.*Replicas.*Crashing.*History/s);
  await page.getByRole("link", { name: "Logs" }).click();
  await page.getByRole("button", { name: "Show the run before" }).click();
  await shows("one\n\\u001b[2Jtwo");
  expect(await portledger("doctor")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("exit code 3"),
  });
  expect((await portledger("logs crash -c none")).stderr).toMatch(/container "none" not found/);
  const following = startCli("logs crash -c side -f --tail 0".split(" "));
  await soon(() => expect(following.stdout).toContain("tick\ntick\n"));
  await portledger("delete workload crash");
  expect((await following.done).code).toBe(0);
});

test("joining again restarts nothing, and after a reboot all runs while the service is away", async () => {
  const url = await shopUrl();
  const containers = async () =>
    (await onHost("ctr", "-n", "k8s.io", "tasks", "ls", "-q")).stdout.trim().split("\n").sort();
  await soon(async () => expect(await containers()).toHaveLength(4));
  const before = await containers();
  expect((await onHost(process.execPath, CLI, ...invitation)).code).toBe(0);
  expect(await containers()).toEqual(before);
  const uids = async () =>
    (await jsonOf("get pods")).items.map(
      ({ metadata, status }) => `${metadata.uid} ${status.state}`,
    );
  await soon(async () => expect(await uids()).toHaveLength(2));
  const running = await uids();

  await stop(service);
  await stop(host);
  await expect(get(url)).rejects.toThrow();
  await boot();
  await soon(async () => expect(await page(url)).toBe("<h1>Open for business</h1>\n"));
  await soon(() => get("http://10.98.0.1:8300"));
  service = await startService();
  await soon(async () => expect((await portledger("logs private")).stdout).toBe("yes\n"));
  expect(await uids()).toEqual(running);
});

test("leave stops the pods, and takes the node and the files away", async () => {
  const url = await shopUrl();
  expect(await onHost(process.execPath, CLI, "leave")).toMatchObject({ code: 0 });
  await expect(get(url)).rejects.toThrow();
  expect(await onHost("ctr", "-n", "k8s.io", "containers", "list", "-q")).toMatchObject({
    code: 0,
    stdout: "",
  });
  expect((await portledger("get node lab-node")).stderr).toMatch(/not found/);
  const left = await onHost(
    "find",
    "/etc",
    "/var/lib",
    "-maxdepth",
    "4",
    "-path",
    "*portledger*",
    "-type",
    "f",
  );
  expect(left.stdout).not.toMatch(/^(?!.*(lab\.conf|\/cni\/)).+$/m);
  expect((await onHost("pgrep", "-f", "kubelet --config|cli.js agent")).stdout).toBe("");
});
