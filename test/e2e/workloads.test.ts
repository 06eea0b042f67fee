// Workloads on a stock kubelet, and a real Prometheus that finds them.
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pod, workload } from "../support/pods";
import { all, cli, eventually, folder, ROOT, serve, start, startCli } from "../support/processes";

const NODE = "lab-node";
const run = folder();
let service, kubelet;

const soon = (assertion) => eventually(assertion, 120_000);
const portledger = (line, input) =>
  cli(line.split(" "), { env: service.env, input: JSON.stringify(input) });
const endpoints = () => all(service.client.endpoints({ labelSelector: "app=web", port: "http" }));
const get = async (url) => (await fetch(url, { signal: AbortSignal.timeout(2000) })).text();
const pages = async () =>
  Promise.all(
    (await endpoints()).map(async ({ address, ports }) =>
      (await get(`http://${address}:${ports[0].hostPort}/metrics`)).trim(),
    ),
  );

function container(script) {
  return {
    name: "app",
    image: "localhost/busybox:lab",
    imagePullPolicy: "Never",
    command: ["sh", "-c", script],
  };
}

/** It ends once someone has connected to its second port. */
function web(
  version,
  script = `mkdir -p /w; echo version ${version} >/w/metrics; httpd -p 80 -h /w; nc -l -p 81; exit 1`,
) {
  const ports = [
    { name: "http", containerPort: 80 },
    { name: "die", containerPort: 81 },
  ];
  const containers = [
    { ...container(script), ports, readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 } },
  ];
  const deployment = workload(
    "Deployment",
    "web",
    [],
    { replicas: 2 },
    {
      containers,
      terminationGracePeriodSeconds: 1,
    },
  );
  deployment.spec.template.metadata.annotations = {
    "portledger/ports": "[{name: http}, {name: die}]",
  };
  return deployment;
}

beforeAll(async () => {
  service = await serve();
  const { token } = await service.client.createToken({ role: "node", node: NODE });
  kubelet = start(
    join(ROOT, "test/e2e/lab/kubelet.sh"),
    [run, `${service.url}/v1/nodes/${NODE}/manifest`, token],
    { env: { LAB_HOME: process.env.LAB_HOME } },
  );
  await soon(() => get("http://127.0.0.1:10255/pods"));
  const args = `agent --node ${NODE} --kubelet http://127.0.0.1:10255 --kubelet-config ${run}/kubelet.yaml --interval 1 --address 10.99.0.1`;
  startCli(args.split(" "), { env: { ...service.env, PORTLEDGER_TOKEN: token } });
  await soon(async () =>
    expect((await service.client.getNode(NODE)).status.allocatable.pods).toBe("110"),
  );
});

afterAll(async () => {
  kubelet?.child.kill();
  await kubelet?.exited;
});

test("a killed replica is restarted, and a deleted one is replaced", async () => {
  expect(await portledger("apply --keep --wait --timeout 100 -f -", web(1))).toMatchObject({
    code: 0,
  });
  const serves = () => soon(async () => expect(await pages()).toEqual(["version 1", "version 1"]));
  await serves();
  const [victim] = await all(service.client.endpoints());
  await get(`http://${victim.address}:${victim.ports[1].hostPort}`).catch(() => {});
  await soon(async () =>
    expect((await service.client.getPod(victim)).status.containerStatuses[0]).toMatchObject({
      restartCount: 1,
      ready: true,
    }),
  );
  await serves();
  await service.client.deletePod(victim);
  await soon(async () =>
    expect((await endpoints()).filter(({ uid }) => uid !== victim.uid)).toHaveLength(2),
  );
});

test("a good rollout never has fewer than two ready", async () => {
  let [done, fewest] = [undefined, 2];
  portledger("apply --keep --wait --timeout 100 -f -", web(2)).then((result) => {
    done = result;
  });
  await soon(async () => {
    const live = await all(service.client.pods(NODE, { live: true }));
    const isReady = ({ status }) =>
      status.state === "Running" &&
      status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
    fewest = Math.min(fewest, live.filter(isReady).length);
    expect(done).toBeDefined();
  });
  expect([done.code, fewest]).toEqual([0, 2]);
  await soon(async () => expect(await pages()).toEqual(["version 2", "version 2"]));
});

test("a bad rollout stops while the old version serves, and is undone", async () => {
  const before = await endpoints();
  await portledger("apply --keep -f -", web(3, "exit 1"));
  await soon(async () =>
    expect((await portledger("get workloads -o wide")).stdout).toMatch(/Stuck.*CrashLoopBackOff/),
  );
  const crashing = (await all(service.client.pods(NODE, { live: true }))).find(
    ({ status }) => status.containerStatuses?.[0].lastState?.terminated,
  );
  expect((await portledger(`describe pod ${crashing.metadata.name}`)).stdout).toMatch(
    /LAST STATE\napp .*Terminated: Error, exit code 1, \d+s ago\n/,
  );
  expect((await portledger("rollout status web --timeout 1")).code).toBe(1);
  expect(await pages()).toEqual(["version 2", "version 2"]);
  await portledger("rollout undo web");
  expect((await portledger("rollout status web --timeout 60")).code).toBe(0);
  expect(await endpoints()).toEqual(before);
});

test("Prometheus finds the replicas, and scrapes them", async () => {
  const { token } = await service.client.createToken({ role: "viewer" });
  const discovery = {
    url: `${service.url}/v1/endpoints?format=prometheus&labelSelector=app%3Dweb&port=http`,
    refresh_interval: "1s",
    authorization: { type: "Bearer", credentials: token },
  };
  const relabel = { source_labels: ["__meta_portledger_pod"], target_label: "pod" };
  const cwd = folder({
    "config.yml": {
      global: { scrape_interval: "1s" },
      scrape_configs: [
        { job_name: "web", http_sd_configs: [discovery], relabel_configs: [relabel] },
      ],
    },
  });
  start(
    "prometheus",
    ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090"],
    { cwd },
  );
  const names = (await endpoints()).map(({ name }) => `${name} 2`).sort();
  await soon(async () => {
    const { data } = JSON.parse(await get("http://127.0.0.1:9090/api/v1/query?query=version"));
    const targets = await get("http://127.0.0.1:9090/api/v1/targets");
    expect(
      data.result.map(({ metric, value }) => `${metric.pod} ${value[1]}`).sort(),
      targets,
    ).toEqual(names);
  });
});

test("the example's alert rules fire on a problem", async () => {
  const { token } = await service.client.createToken({ role: "viewer" });
  const job = {
    ...{ job_name: "portledger", metrics_path: "/v1/metrics" },
    authorization: { credentials: token },
    static_configs: [{ targets: [new URL(service.url).host] }],
  };
  const cwd = folder({
    "config.yml": {
      global: { scrape_interval: "1s", evaluation_interval: "1s" },
      rule_files: [join(ROOT, "examples/alerts.yaml")],
      scrape_configs: [job],
    },
  });
  const flags = ["--config.file=config.yml", "--storage.tsdb.path=data"];
  const { child } = start("prometheus", [...flags, "--web.listen-address=127.0.0.1:9091"], { cwd });
  const alerts = async () =>
    JSON.parse(await get("http://127.0.0.1:9091/api/v1/alerts")).data.alerts.map(
      ({ labels }) => `${labels.alertname} ${labels.reason} ${labels.severity}`,
    );
  await service.client.report("gone", "agent", { observedAt: "2020-01-01T00:00:00Z" });
  await soon(async () =>
    expect(await alerts()).toContain("PortledgerCritical NodeSilent critical"),
  );
  await service.client.deleteNode("gone");
  await soon(async () => expect((await alerts()).join()).not.toMatch(/NodeSilent|PortledgerDown/));
  child.kill();
});

test("an allocated pod runs on through a rollout, and ends with its container", async () => {
  const session = await service.client.allocate({ namespace: "default", name: "web" });
  const url = (name) => `http://${session.address}:${session.ports[name]}/metrics`;
  await portledger("rollout restart web");
  expect((await portledger("rollout status web --timeout 100")).code).toBe(0);
  const { items } = JSON.parse(await get("http://127.0.0.1:10255/pods"));
  const onHost = items.find(({ metadata }) => metadata.uid === session.uid);
  expect([
    await get(url("http")),
    onHost.status.containerStatuses[0].restartCount,
    onHost.metadata.annotations["portledger/allocation"],
  ]).toEqual(["version 2\n", 0, expect.any(String)]);
  await get(url("die")).catch(() => {});
  await soon(() =>
    expect(service.client.getPod(session)).rejects.toMatchObject({ status: { code: 404 } }),
  );
  await soon(async () => expect(await pages()).toEqual(["version 2", "version 2"]));
});

test("a list that one pod has voided heals", async () => {
  const sleeper = (name, more) =>
    pod(name, [], { spec: { containers: [container("sleep 1000")], ...more } });
  // Our copy of the kubelet's rules lacks this one.
  const culprit = sleeper("culprit", { readinessGates: [{ conditionType: "not a name" }] });
  const { results } = await service.client.admit(NODE, [
    sleeper("before"),
    culprit,
    sleeper("after"),
  ]);
  expect(results.flatMap(({ warnings }) => warnings)).toEqual([]);
  await soon(async () => {
    const pods = await Promise.all(results.map((each) => service.client.getPod(each)));
    expect(pods.map(({ status }) => [status.state, status.served])).toEqual([
      ["Running", true],
      ["Granted", undefined],
      ["Running", true],
    ]);
  });
  const blamed = (await all(service.client.events(NODE))).filter(
    ({ reason }) => reason === "Unservable",
  );
  expect(blamed).toMatchObject([{ involvedObject: { name: "culprit" } }]);
  expect(await pages()).toEqual(["version 2", "version 2"]);
});
