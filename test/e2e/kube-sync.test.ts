import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { pod, review, times } from "../support/pods";
import { all, certificate, cli, eventually, folder, serve, startCli } from "../support/processes";
import {
  addNodes,
  cert,
  helm,
  https,
  key,
  kube,
  kubeconfig,
  kubectl,
  startApiServer,
  startEtcd,
} from "./control-plane";

const PODS = "/api/v1/namespaces/default/pods";
const PICK = { "portledger/ports": "[{name: http, pool: 7000-7009}]" };
let service, token, account, controlPlane;

const holders = async (node) =>
  (await all(service.client.ports(node)).catch(() => [])).map(
    ({ hostPort, holder }) => `${hostPort} ${holder.name}`,
  );
const holds = (node, expected, timeout) =>
  eventually(async () => expect(await holders(node)).toEqual(expected), timeout);
const nodeNames = async () =>
  (await all(service.client.nodes())).map(({ metadata }) => metadata.name);
const create = async (name, ports, nodeName, annotations) =>
  (
    await kube(
      "POST",
      PODS,
      pod(name, ports, { metadata: { annotations }, spec: { nodeName, hostNetwork: true } }),
    )
  ).body;
const remove = (name) => kube("DELETE", `${PODS}/${name}?gracePeriodSeconds=0`);

async function startCluster() {
  controlPlane = [startEtcd(), await startApiServer()];
  await kube("POST", "/api/v1/namespaces/default/serviceaccounts", {
    metadata: { name: "default" },
  });
  const { stdout } = await helm("template", "portledger", "deploy", "-s", "templates/rbac.yaml");
  kubectl("apply", "-f", join(folder({ "rbac.yaml": stdout }), "rbac.yaml"));
  account = kubectl("create", "token", "portledger").trim();
}

async function replica({
  server,
  tls = [cert, key],
  args = [],
  as = token,
  config = kubeconfig(`sync-${crypto.randomUUID()}`, account, server),
} = {}) {
  const flags = [
    "--kubeconfig",
    config,
    "--webhook",
    "127.0.0.1:0",
    "--tls-cert",
    tls[0],
    "--tls-key",
    tls[1],
    ...args,
  ];
  const running = startCli(["kube-sync", ...flags], {
    env: { ...service.env, PORTLEDGER_TOKEN: as },
  });
  onTestFinished(() => void running.child.kill("SIGKILL"));
  await eventually(() => expect(running.stderr).toContain("listed"));
  const [url] = /https:\S+/.exec(running.stderr);
  if (as === token)
    await eventually(async () =>
      expect((await https(`${url}/healthz`, "", "GET")).status).toBe(200),
    );
  const ask = async (path, asked) => (await https(url + path, "", "POST", asked)).body.response;
  return Object.assign(running, { url, ask });
}

function binding({ metadata: { name, uid } }, node) {
  const asked = review({ metadata: { name, uid }, target: { name: node } });
  Object.assign(asked.request, { subResource: "binding", namespace: "default", name });
  return asked;
}

const patchOf = ({ patch }) => JSON.parse(Buffer.from(patch, "base64").toString());

/** Holds back what the API server sends on the connections that are open now. */
async function laggingProxy() {
  const open = new Set();
  const proxy = createServer((socket) => {
    const upstream = connect(6443, "127.0.0.1").on("error", () => {});
    socket
      .on("error", () => {})
      .pipe(upstream)
      .pipe(socket);
    open.add(upstream);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  const each = (action) => () => {
    for (const upstream of open) upstream[action]();
  };
  return {
    server: `https://127.0.0.1:${proxy.address().port}`,
    hold: each("pause"),
    release: each("resume"),
  };
}

beforeAll(async () => {
  service = await serve();
  ({ token } = await service.client.createToken({ role: "kubernetes" }));
  await startCluster();
});

afterEach(() => kube("DELETE", `${PODS}?gracePeriodSeconds=0`));

test("a replica that lags overrules nothing, and looks up a pod that it has yet to hear of", async () => {
  await addNodes(["lag"]);
  await create("old", [80], "lag");
  const proxy = await laggingProxy();
  const [slow] = [await replica(proxy), await replica()];
  await holds("lag", ["80 old"]);
  proxy.hold();
  await remove("old");
  await create("new", [81], "lag");
  await holds("lag", ["81 new"]);
  const revision = await service.client.revision("lag");
  expect((await slow.ask("/validate", binding(await create("rival", [81]), "lag"))).allowed).toBe(
    false,
  );
  // Back after an outage, each replica tells all that it knows.
  service.child.kill();
  await service.exited;
  await eventually(() => expect(slow.stderr).toContain("error: the service"));
  service = await serve({ data: service.data, port: new URL(service.url).port });
  await eventually(() => expect(slow.stderr).toContain("answers again"));
  await pause(1000);
  proxy.release();
  await pause(2000);
  const since = await all(service.client.events("lag", { since: revision }));
  expect([await holders("lag"), since.map(({ reason }) => reason)]).toEqual([
    ["81 new"],
    ["HostPortConflict"],
  ]);
});

const numberIn = (answer) =>
  patchOf(answer).find(({ path }) => path === "/metadata/annotations").value[
    "portledger/port-http"
  ];
const picking = (name, spec) => review(pod(name, [], { metadata: { annotations: PICK }, spec }));

test("a binding that fails gives its port back, and so does a pod that is deleted while it is judged", async () => {
  await addNodes(["first", "second"]);
  const { ask } = await replica();
  const worker = await create("worker", [80]);
  for (const node of ["first", "first", "second"])
    expect((await ask("/validate", binding(worker, node))).allowed).toBe(true);
  await kube("POST", `${PODS}/worker/binding`, {
    metadata: { name: "worker" },
    target: { name: "second" },
  });
  await holds("first", []);
  await holds("second", ["80 worker"]);
  const next = await create("next", [80]);
  // It waits for the holder's end, by when it is gone itself.
  const judged = ask("/validate", binding(next, "second"));
  await pause(200);
  await remove("next");
  await pause(100);
  await remove("worker");
  expect((await judged).allowed).toBe(true);
  await holds("second", [], 5_000);
});

test("two replicas count each other's picks, and a second call for one pod changes nothing", async () => {
  await addNodes(["twice"]);
  const replicas = [await replica(), await replica()];
  const on = { nodeSelector: { name: "twice" } };
  const asked = times(10, (i) => picking(`p${i}`, on));
  const answers = await Promise.all(asked.map((each, i) => replicas[i % 2].ask("/mutate", each)));
  expect(answers.map(numberIn).sort()).toEqual(times(10, (i) => `${7000 + i}`));
  const { metadata, spec } = asked[0].request.object;
  [metadata.annotations, spec.containers[0].ports, spec.containers[0].env] = patchOf(
    answers[0],
  ).map(({ value }) => value);
  expect(await replicas[1].ask("/mutate", asked[0])).toEqual({
    uid: expect.any(String),
    allowed: true,
  });
});

test("a pod is steered past what the service alone knows of", async () => {
  await addNodes(["kept", "open"], { pair: "yes" });
  const { ask } = await replica();
  await service.client.putNode("kept", { spec: { reservedPorts: [{ ports: "8000" }] } });
  const answer = await ask(
    "/mutate",
    review(pod("a", [8000], { spec: { nodeSelector: { pair: "yes" } } })),
  );
  expect(JSON.stringify(patchOf(answer))).toContain('"operator":"NotIn","values":["kept"]');
});

test("a service that starts on an empty folder grants nothing that the cluster holds, and says whom it refused", async () => {
  await addNodes(["amnesia"]);
  const { ask } = await replica();
  await create("a", [], "amnesia", { ...PICK, "portledger/port-http": "7000" });
  await holds("amnesia", ["7000 a"]);
  service.child.kill();
  await service.exited;
  service = await serve({ port: new URL(service.url).port });
  const on = { nodeName: "amnesia" };
  expect((await ask("/validate", review(pod("b", [7000], { spec: on })))).status.message).toContain(
    "default/a",
  );
  expect(numberIn(await ask("/mutate", picking("c", on)))).not.toBe("7000");
  await eventually(async () =>
    expect((await cli(["describe", "pod", "b"], { env: service.env })).stdout).toMatch(
      /Refused.*HostPortConflict.*default\/a/s,
    ),
  );
});

test("a pending pod that is applied again has its ports, and one without its pick is not bound", async () => {
  const range = { "portledger/ports": "[{name: a, hostPort: 9000, count: 10}]" };
  const [ranged, unpicked] = [
    await create("ranged", [], undefined, range),
    await create("unpicked", [], undefined, PICK),
  ];
  await kube("PATCH", `${PODS}/ranged`, { metadata: { labels: { again: "yes" } } });
  const { ask } = await replica({ args: ["--audit"] });
  await ask("/validate", binding(ranged, "again-applied"));
  expect(await holders("again-applied")).toEqual(["9000 ranged"]);
  expect((await ask("/validate", binding(unpicked, "again-applied"))).status.message).toContain(
    "gets no picked port",
  );
});

test("an audit whose token is refused is not healthy, and the clashes raise events once it is mended", async () => {
  await addNodes(["clash"]);
  for (const name of ["one", "two", "three"]) await create(name, [80], "clash");
  const broken = await replica({ args: ["--audit"], as: "expired" });
  await eventually(async () =>
    expect(await https(`${broken.url}/healthz`, "", "GET")).toMatchObject({
      status: 503,
      body: expect.stringContaining("token"),
    }),
  );
  await Promise.all([replica({ args: ["--audit"] }), replica({ args: ["--audit"] })]);
  const events = "/api/v1/events?fieldSelector=source=portledger";
  await eventually(async () => expect((await kube("GET", events)).body.items).toHaveLength(2));
});

test("with a secret it answers nobody else, and a kubeconfig's tokenFile is read", async () => {
  const secret = "0123456789abcdef".repeat(2);
  const written = JSON.parse(readFileSync(kubeconfig("by-file", "none"), "utf8"));
  written.users[0].user = { tokenFile: "token" };
  const files = folder({ secret: `${secret}\r\n`, token: `${account}\n`, config: written });
  const { url } = await replica({
    config: join(files, "config"),
    args: ["--webhook-secret-file", join(files, "secret")],
  });
  const status = async ([path, bearer = ""]) =>
    (await https(url + path, bearer, "POST", review(pod("a")))).status;
  const calls = [
    ["/validate"],
    ["/x/mutate"],
    ["/validate", "x"],
    [`/${secret}/mutate`],
    ["/validate", secret],
  ];
  expect(await Promise.all(calls.map(status))).toEqual([401, 401, 401, 200, 200]);
});

test("a deleted Node goes, unless it has more, also if nobody was watching", async () => {
  const names = ["gone", "shared", "missed"];
  await addNodes(names);
  for (const name of names) await create(name, [80], name);
  const first = await replica();
  for (const name of names) await holds(name, [`80 ${name}`]);
  await service.client.admit("shared", pod("ours", [81]));
  for (const name of ["gone", "shared"]) await kube("DELETE", `/api/v1/nodes/${name}`);
  await holds("shared", ["81 ours"]);
  await remove("gone");
  await pause(1000);
  expect(await nodeNames()).not.toContain("gone");
  first.child.kill();
  expect(await first.exited).toBe(0);
  await remove("missed");
  await kube("DELETE", "/api/v1/nodes/missed");
  await replica();
  await eventually(async () => expect(await nodeNames()).not.toContain("missed"));
});

test("it picks up a renewed certificate, and keeps the old one while the pair is half written", async () => {
  const tls = ["tls.crt", "tls.key"].map((name) => join(folder(), name));
  copyFileSync(cert, tls[0]);
  copyFileSync(key, tls[1]);
  const running = await replica({ tls });
  const subject = async () => {
    const socket = connectTls({
      port: new URL(running.url).port,
      host: "127.0.0.1",
      rejectUnauthorized: false,
    });
    await once(socket, "secureConnect");
    return [socket.getPeerCertificate().subject.CN, socket.destroy()][0];
  };
  const next = certificate("renewed");
  writeFileSync(tls[0], readFileSync(next.cert));
  await eventually(() => expect(running.stderr).toContain("the old certificate stays"));
  expect(await subject()).toBe("lab");
  writeFileSync(tls[1], readFileSync(next.key));
  await eventually(async () => expect(await subject()).toBe("renewed"));
});

test("while the service hangs, each mode answers as it should, and is counted", async () => {
  const replicas = await Promise.all(
    [[], ["--audit"], ["--fail-open"]].map((args) => replica({ args })),
  );
  const silent = createServer(() => {});
  service.child.kill();
  await service.exited;
  silent.listen(new URL(service.url).port, "127.0.0.1");
  const [plain, wanting] = [await create("plain", []), await create("wanting", [80])];
  const verdicts = (pod) =>
    Promise.all(replicas.map(({ ask }) => ask("/validate", binding(pod, "hang"))));
  expect((await verdicts(plain)).map(({ allowed, warnings }) => allowed && !warnings)).toEqual([
    true,
    true,
    true,
  ]);
  const why = expect.stringContaining("did not answer in time");
  expect(await verdicts(wanting)).toMatchObject([
    { allowed: false, status: { code: 503, message: why } },
    { allowed: true, warnings: [why] },
    { allowed: true, warnings: [why] },
  ]);
  const picked = await create("picked", [7000], undefined, {
    ...PICK,
    "portledger/port-http": "7000",
  });
  expect((await verdicts(picked)).map(({ allowed }) => allowed)).toEqual([false, false, false]);
  const get = (path) => https(replicas[0].url + path, "", "GET");
  expect([(await get("/healthz")).status, (await get("/metrics")).body]).toEqual([
    200,
    expect.stringContaining('{webhook="validate",outcome="unavailable"} 2'),
  ]);
  expect((await https(`${replicas[0].url}/validate`, "", "POST", { kind: "Pod" })).status).toBe(
    422,
  );
  silent.close();
  service = await serve({ data: service.data, port: new URL(service.url).port });
});

test("it works with the permissions of the first release, and says what it lacks", async () => {
  kubectl("create", "clusterrole", "pods-only", "--verb=list,watch", "--resource=pods");
  kubectl(
    "create",
    "clusterrolebinding",
    "pods-only",
    "--clusterrole=pods-only",
    "--serviceaccount=default:default",
  );
  const config = kubeconfig("pods-only", kubectl("create", "token", "default").trim());
  await create("a", [80], "nameless");
  expect(
    await cli(["kube-sync", "--once", "--kubeconfig", config], { env: service.env }),
  ).toMatchObject({ code: 0, stderr: expect.stringContaining("may list and watch nodes") });
  await replica({ config });
  await remove("a");
  await holds("nameless", []);
});

test("a cluster that is made anew overrules the old one, though its versions are lower", async () => {
  await addNodes(["again"]);
  await create("before", [80], "again");
  // As the administrator, whose token outlives the cluster.
  await replica({ config: kubeconfig("admin", "admin") });
  await holds("again", ["80 before"]);
  for (const { child, exited } of controlPlane) {
    child.kill("SIGKILL");
    await exited;
  }
  await startCluster();
  await addNodes(["again"]);
  await create("after", [81], "again");
  await holds("again", ["81 after"], 10_000);
});
