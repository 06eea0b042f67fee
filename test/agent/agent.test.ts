import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { isIP } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { podsWithProcesses } from "../../src/agent/pod-processes";
import { withStopping } from "../../src/agent/stopping";
import { parseSocket, SocketTable } from "../../src/host/sockets";
import KUBELET_PODS from "../fixtures/wire/kubelet-pods-endpoint.json";
import { fuzzing, garbled } from "../support/mutate";
import { pod } from "../support/pods";
import { all, cli, eventually, folder, serve, startCli } from "../support/processes";

const linux = describe.runIf(process.platform === "linux");
let service;
beforeAll(async () => {
  service = await serve();
});

const round = (node, ...args) =>
  cli(["agent", "--once", "--node", node, ...args], { env: service.env });
const states = async (node, client = service.client) =>
  (await all(client.pods(node))).map(({ metadata, status }) => `${metadata.name} ${status.state}`);

/** Replays what a real kubelet answered; the end-to-end tests use the real one. */
async function listing(answer) {
  const server = createServer((_, response) => response.end(JSON.stringify(answer.body)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

linux("the agent", () => {
  test("warns of a kubelet that will not tell its settings, and assumes none", async () => {
    const server = createServer(({ url }, response) =>
      url === "/pods"
        ? response.end('{"kind":"PodList","items":[]}')
        : response.writeHead(403).end(),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close());
    await round("shy", "--kubelet", `http://127.0.0.1:${server.address().port}`);
    const { warnings, allocatable } = (await service.client.getNode("shy")).status;
    expect([warnings, allocatable]).toEqual([
      expect.arrayContaining([expect.stringContaining("403 to /configz")]),
      undefined,
    ]);
  });
  test("reports sockets with their processes, and the host's capacity", async () => {
    const tcp = Number(new URL(await listing({})).port);
    const udp = createSocket("udp4").bind(0, "127.0.0.1");
    await once(udp, "listening");
    onTestFinished(() => udp.close());
    const { stdout: token } = await cli(["token", "create", "--role", "node", "--node", "host"], {
      env: service.env,
    });
    const env = { ...service.env, PORTLEDGER_TOKEN: token };
    expect((await cli(["agent", "--once", "--node", "host"], { env })).code).toBe(0);
    const holder = { kind: "Listener", name: readFileSync("/proc/self/comm", "utf8").trim() };
    for (const [protocol, port] of [
      ["TCP", tcp],
      ["UDP", udp.address().port],
    ]) {
      expect(await all(service.client.ports("host", { port }))).toContainEqual(
        expect.objectContaining({
          protocol,
          hostIP: "127.0.0.1",
          holder: expect.objectContaining(holder),
        }),
      );
    }
    expect(Object.keys((await service.client.getNode("host")).status.allocatable)).toEqual([
      "cpu",
      "memory",
    ]);
    await cli(["token", "revoke", "--node", "host"], { env: service.env });
    expect(await cli(["agent", "--once", "--node", "host"], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("revoked"),
    });
  });

  test("reports a kubelet's pods, keeps them when it cannot read it, and lets them stop", async () => {
    const answer = { body: KUBELET_PODS };
    const args = ["--kubelet", await listing(answer)];
    await round("lab-node", ...args);
    const both = ["hostnet Running", "mapped Running"];
    expect(await states("lab-node")).toEqual(both);
    for (answer.body of [{}, { kind: "PodList" }, undefined]) {
      expect((await round("lab-node", ...args)).code).toBe(2);
      expect(await states("lab-node")).toEqual(both);
    }
    expect((await all(service.client.events("lab-node"))).at(-1).reason).toBe("KubeletUnreadable");
    answer.body = { kind: "PodList", items: null };
    await round("lab-node", ...args);
    expect(await states("lab-node")).toEqual(both);
    await eventually(async () => {
      await round("lab-node", ...args);
      expect(await states("lab-node")).toEqual([]);
    });
  });

  test("raises an event for a pod that the kubelet never picks up", async () => {
    await service.client.admit("idle", pod("a"));
    const args = [
      "--kubelet",
      await listing({ body: { kind: "PodList", items: [] } }),
      "--pickup-timeout",
      "1",
    ];
    await eventually(async () => {
      await round("idle", ...args);
      expect((await all(service.client.events("idle"))).at(-1).reason).toBe("NotPickedUp");
    });
  });
});

linux("the gate", () => {
  const written = (out) =>
    Object.fromEntries(
      readdirSync(out).map((name) => [name, readFileSync(join(out, name), "utf8")]),
    );
  const picking = pod("game", [], {
    metadata: { annotations: { "portledger/ports": "[{name: http, pool: 27000-27999}]" } },
    container: { ports: [{ name: "http", containerPort: 80 }] },
  });

  test("writes admitted pods only, and no broken file or missing folder removes one", async () => {
    const manifests = folder({
      "a.json": pod("a", [18080]),
      "b.json": pod("b", [18080]),
      "game.yaml": picking,
      ".a.json.swp": "?",
    });
    const theirs = { "etcd.yaml": "theirs", "portledger_default_x.json": JSON.stringify(pod("x")) };
    const out = folder(theirs);
    const gate = () => round("gated", "--manifests", manifests, "--out", out);
    expect(await gate()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("default/b is refused"),
    });
    const first = written(out);
    expect(Object.keys(first)).toEqual([
      "etcd.yaml",
      "portledger_default_a.json",
      "portledger_default_game.json",
      "portledger_default_x.json",
    ]);
    expect(
      JSON.parse(first["portledger_default_game.json"]).spec.containers[0].ports[0].hostPort,
    ).toBe(27000);

    for (const half of ["", '{"kind": "Pod", "metad', "kind: Pod\nmetadata: {name: game}"]) {
      writeFileSync(join(manifests, "game.yaml"), half);
      expect([(await gate()).code, written(out)]).toEqual([2, first]);
    }
    renameSync(join(manifests, "game.yaml"), join(manifests, "renamed.yaml"));
    expect([(await gate()).code, written(out)]).toEqual([2, first]);
    renameSync(manifests, `${manifests}-gone`);
    expect([(await gate()).code, written(out)]).toEqual([2, first]);
    renameSync(`${manifests}-gone`, manifests);

    for (const name of ["a.json", "renamed.yaml"]) rmSync(join(manifests, name));
    expect((await gate()).code).toBe(0);
    expect(written(out)).toEqual({ ...theirs, "portledger_default_b.json": expect.any(String) });
    expect(await states("gated")).toEqual(["b Granted"]);
  });

  test("leaves the host alone while the service is away, and converges afterwards", async () => {
    const own = await serve();
    const [manifests, out] = [folder({ "a.json": pod("a") }), folder()];
    const agent = startCli(
      ["agent", "--node", "n", "--interval", "1", "--manifests", manifests, "--out", out],
      { env: own.env },
    );
    await eventually(() => expect(readdirSync(out)).toEqual(["portledger_default_a.json"]));
    own.child.kill();
    await own.exited;
    rmSync(join(manifests, "a.json"));
    writeFileSync(join(manifests, "b.json"), JSON.stringify(pod("b")));
    await eventually(() => expect(agent.stderr).toContain("the host stays as it is"));
    expect(readdirSync(out)).toEqual(["portledger_default_a.json"]);
    await serve({ data: own.data, port: new URL(own.url).port });
    await eventually(() => expect(readdirSync(out)).toEqual(["portledger_default_b.json"]), 40_000);
    agent.child.kill();
    expect(await agent.exited).toBe(0);
  });
});

test("socket tables give listeners alone, over IPv4 and IPv6", async () => {
  const row = (local, remote, state) =>
    `   0: ${local} ${remote} ${state} 00000000:00000000 00:00000000 00000000     0        0 7 1\n`;
  const none = "0".repeat(32);
  const proc = folder({
    "net/tcp": `  sl  local_address\n${row("0100007F:0016", "00000000:0000", "0A")}${row("0100007F:0017", "0100007F:9000", "01")}`,
    "net/tcp6": row("B80D0120000000000000000001000000:0050", `${none}:0000`, "0A"),
    "net/udp":
      row("00000000:0035", "00000000:0000", "07") + row("00000000:9000", "08080808:0035", "01"),
  });
  const listeners = await new SocketTable(proc).listeners();
  expect(
    listeners.map(({ protocol, hostIP, hostPort }) => `${protocol} ${hostIP} ${hostPort}`),
  ).toEqual([
    "TCP 127.0.0.1 22",
    "TCP 2001:0db8:0000:0000:0000:0000:0000:0001 80",
    "UDP 0.0.0.0 53",
  ]);
});

test("a pod that vanishes is listed for its grace period, unless it had ended", () => {
  const listed = ["Running", "Failed"].map((phase) => ({
    metadata: { uid: phase },
    spec: { terminationGracePeriodSeconds: 60 },
    status: { phase },
  }));
  const stopping = withStopping(listed, [], 0);
  expect([0, 62_000, 63_000].map((now) => withStopping(stopping, [], now).length)).toEqual([
    1, 1, 0,
  ]);
});

describe("a pod with a grace period of an hour", () => {
  const podWith = (state, spec) => ({
    metadata: { uid: "u" },
    spec: { terminationGracePeriodSeconds: 3600, ...spec },
    status: { phase: "Running", containerStatuses: [{ state: { [state]: {} } }] },
  });
  /** The second at which it leaves the report, if it has processes until `endsAt`. */
  function goneAt(pod, endsAt, seesKubelet) {
    const seen = (second) => ({ has: () => second < endsAt, seesKubelet });
    let [pods, second] = [withStopping([], [pod], 0, seen(0)), 0];
    while (pods.length > 0) pods = withStopping(pods, [], ++second * 1000, seen(second));
    return second;
  }

  test.each([
    ["goes three seconds after its processes", podWith("running"), 10, false, 13],
    ["stays past it while it has processes", podWith("running"), 5000, false, 5003],
    ["that ran nothing goes at once", podWith("waiting"), 0, true, 4],
    ["stays where no process shows", podWith("running"), 0, true, 3604],
    ["stays where the kubelet does not show", podWith("waiting"), 0, false, 3604],
    [
      "stays under another runtime",
      podWith("waiting", { runtimeClassName: "kata" }),
      0,
      true,
      3604,
    ],
  ])("%s", (_, pod, endsAt, seesKubelet, second) =>
    expect(goneAt(pod, endsAt, seesKubelet)).toBe(second),
  );

  test("is found by a container's mounts, or by its cgroup", () => {
    const uid = "0b0c0d0e-1111-2222-3333-444455556666";
    const proc = folder({
      "1/cgroup": "0::/init.scope\n",
      "1/mountinfo": "9 1 0:5 / /var/lib/kubelet/pods/left-over/volumes/v rw - tmpfs tmpfs rw\n",
      "2/cgroup": "0::/abc\n",
      "2/mountinfo":
        "188 173 254:0 /var/lib/kubelet/pods/mounted/containers/a/c08b637b /dev/termination-log rw - ext4 /dev/vda rw\n",
      "3/cgroup": `0::/kubepods.slice/kubepods-besteffort-pod${uid.replaceAll("-", "_")}.slice/cri.scope\n`,
      "3/mountinfo": "1 0 0:1 / / rw - overlay overlay rw\n",
    });
    expect([...podsWithProcesses(proc)].sort()).toEqual([uid, "mounted"]);
  });
});

test("a garbled row of a socket table is refused, passed over, or a real address and port", () => {
  const row =
    "   0: 0100007F:0016 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 7 1";
  fc.assert(
    fc.property(garbled(row, [..." :0Fg\t", "00000000", "0000000000000000FFFF0000"]), (text) => {
      let socket;
      try {
        socket = parseSocket(text, "TCP");
      } catch (error) {
        expect(error.message).toContain("cannot read the socket table");
      }
      if (socket)
        expect([isIP(socket.hostIP) > 0, socket.hostPort >= 1, socket.hostPort <= 65_535]).toEqual([
          true,
          true,
          true,
        ]);
    }),
    fuzzing(3000),
  );
});
