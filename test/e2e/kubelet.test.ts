// A stock kubelet and containerd, fed by a real `serve` and reported on by the real agent.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { KUBELET_VERDICTS } from "../support/kubelet-verdicts";
import { pod } from "../support/pods";
import { all, eventually, folder, ROOT, serve, start, startCli } from "../support/processes";

const NODE = "lab-node";
const KUBELET = "http://127.0.0.1:10255";
const [run, gated] = [folder(), folder()];
let service, kubelet, agent, token;

const soon = (assertion) => eventually(assertion, 90_000);
const ref = (name) => ({ node: NODE, namespace: "default", name });
const statusOf = async (name) => (await service.client.getPod(ref(name))).status;
const reaches = (name, state) => soon(async () => expect((await statusOf(name)).state).toBe(state));
const admit = async (manifest, options) =>
  (await service.client.admit(NODE, manifest, options)).results[0];
const kubeletPods = async () => (await (await fetch(`${KUBELET}/pods`)).json()).items ?? [];
const page = async (port) =>
  (await fetch(`http://10.99.0.1:${port}`, { signal: AbortSignal.timeout(1000) })).text();
const answers = (port, text) => soon(async () => expect((await page(port)).trim()).toBe(text));

/** As pid 1, httpd ignores SIGTERM: the pod takes its whole grace period to stop. */
function web(
  name,
  port,
  { text = name, grace = 1, image = "localhost/busybox:lab", ...more } = {},
) {
  const command = ["sh", "-c", `mkdir /w; echo ${text} >/w/index.html; exec httpd -f -p 80 -h /w`];
  const ports = [{ name: "http", containerPort: 80, hostPort: port }];
  return pod(name, [], {
    container: { image, imagePullPolicy: "Never", command, ports },
    spec: { terminationGracePeriodSeconds: grace },
    ...more,
  });
}

function startAgent() {
  const args = [
    "--node",
    NODE,
    "--kubelet",
    KUBELET,
    "--interval",
    "1",
    "--manifests",
    gated,
    "--out",
    join(run, "static"),
  ];
  return startCli(["agent", ...args], { env: { ...service.env, PORTLEDGER_TOKEN: token } });
}

beforeAll(async () => {
  service = await serve();
  ({ token } = await service.client.createToken({ role: "node", node: NODE }));
  const args = [run, `${service.url}/v1/nodes/${NODE}/manifest`, token];
  kubelet = start(join(ROOT, "test/e2e/lab/kubelet.sh"), args, {
    env: { LAB_HOME: process.env.LAB_HOME },
  });
  await soon(kubeletPods).catch(() => expect.fail(`no kubelet: ${kubelet.stderr}`));
  agent = startAgent();
});

afterAll(async () => {
  kubelet?.child.kill();
  await kubelet?.exited;
});

test("a posted pod answers on its port", async () => {
  await admit(web("posted", 8080));
  await answers(8080, "posted");
  await soon(async () => expect((await statusOf("posted")).phase).toBe("Running"));
});

test("a picked port answers, from the API and from the gated folder", async () => {
  const metadata = { annotations: { "portledger/ports": "[{name: http}]" } };
  const { ports } = await admit(web("picked", undefined, { metadata }));
  await answers(ports[0].hostPort, "picked");
  writeFileSync(join(gated, "gated.json"), JSON.stringify(web("gated", undefined, { metadata })));
  await reaches("gated", "Running");
  await answers((await statusOf("gated")).ports[0].hostPort, "gated");
  expect(
    (await all(service.client.pods(NODE))).filter(({ metadata }) =>
      metadata.name.startsWith("gated"),
    ),
  ).toHaveLength(1);
});

test("a file-based cadvisor holds 4194 against an API pod", async () => {
  writeFileSync(join(run, "static/cadvisor.json"), JSON.stringify(web("cadvisor", 4194)));
  await reaches("cadvisor", "Running");
  expect(await admit(web("rival", 4194))).toMatchObject({
    reason: "HostPortConflict",
    message: expect.stringContaining("held by pod default/cadvisor (source file)"),
  });
  expect((await statusOf("rival")).phase).toBe("Failed");
  await answers(4194, "cadvisor");
});

test("a pod that the kubelet rejects takes its reason, and frees its port", async () => {
  const picky = web("picky", 8085);
  picky.spec.nodeSelector = { disk: "ssd" };
  expect((await admit(picky)).admitted).toBe(true);
  await reaches("picky", "Ended");
  expect(await statusOf("picky")).toMatchObject({ phase: "Failed", reason: "NodeAffinity" });
  expect(await all(service.client.ports(NODE, { port: 8085 }))).toEqual([]);
});

test("a deleted pod that ignores SIGTERM keeps its port until it has stopped", async () => {
  const { uid } = await admit(web("stubborn", 8081, { grace: 10 }));
  await answers(8081, "stubborn");
  await reaches("stubborn", "Running");
  await admit(web("waiter", 8081), { onReject: "wait" });
  await service.client.deletePod({ ...ref("stubborn"), uid });
  await soon(async () =>
    expect((await kubeletPods()).map(({ metadata }) => metadata.uid)).not.toContain(uid),
  );
  expect(await page(8081)).toBe("stubborn\n");
  // The deadline outlives the agent that set it.
  await pause(2000);
  agent.child.kill("SIGKILL");
  agent = startAgent();
  await soon(async () => expect((await statusOf("waiter")).state).not.toBe("Waiting"));
  expect(await page(8081).catch(() => "nothing")).not.toBe("stubborn\n");
  await answers(8081, "waiter");
});

test("an image upgrade and a rollback go through on one port", async () => {
  const versions = [
    ["v1", "busybox"],
    ["v2", "pause"],
    ["v1", "busybox"],
  ];
  for (const [text, image] of versions) {
    const { admitted } = await admit(web("app", 8082, { text, image: `localhost/${image}:lab` }), {
      replace: true,
    });
    expect(admitted).toBe(true);
    await answers(8082, text);
    await reaches("app", "Running");
  }
});

test("restarts of the agent and of the service evict nothing, and nor does lost data", async () => {
  const containers = async () =>
    (await kubeletPods())
      .map(({ status }) => `${status.containerStatuses?.[0].containerID} ${status.phase}`)
      .sort();

  await soon(async () =>
    expect((await containers()).filter((each) => !each.endsWith(" Running"))).toEqual([]),
  );
  const before = await containers();
  for (const data of [service.data, folder()]) {
    agent.child.kill("SIGKILL");
    service.child.kill("SIGKILL");
    await pause(3000);
    service = await serve({ data, port: new URL(service.url).port });
    agent = startAgent();
    await reaches("posted", "Running");
    await pause(4000);
    expect(await containers()).toEqual(before);
    expect((await admit(web("rival", 8080))).reason).toBe("HostPortConflict");
  }
});

test("the kubelet refuses just the pods that are left out of its manifest", async () => {
  const files = KUBELET_VERDICTS.map(([change], index) => {
    const manifest = pod(`case-${index}`, [], change);
    manifest.metadata.uid = `case-${index}`;
    // It is admitted no further than to be listed.
    manifest.spec.nodeSelector = { never: "met" };
    writeFileSync(join(run, `static/case-${index}.json`), JSON.stringify(manifest));
    return `case-${index}.json`;
  });
  await soon(async () => {
    const log = readFileSync(join(run, "kubelet.log"), "utf8").split("\n");
    const refused = (file) =>
      log.some(
        (line) => line.includes("Could not process manifest file") && line.includes(`/${file}`),
      );
    const uids = (await kubeletPods()).map(({ metadata }) => metadata.uid);
    const verdicts = files.map((file, index) =>
      uids.includes(`case-${index}`) ? "taken" : refused(file) && "refused",
    );
    expect(verdicts.map((verdict, index) => `${index} ${verdict}`)).toEqual(
      KUBELET_VERDICTS.map(([, field], index) => `${index} ${field ? "refused" : "taken"}`),
    );
  });
});
