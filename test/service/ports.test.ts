import { runDurableObjectAlarm } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { newNode, stopClock } from "../support/api";
import { list, pod, portClaim, times } from "../support/pods";

const numbers = ({ ports }) => ports.map(({ hostPort }) => hostPort);
const asking = (requests, more = {}) =>
  pod("game", [], { metadata: { annotations: { "portledger/ports": requests } }, ...more });

describe("picks", () => {
  test("100 parallel requests for 2 of 200 get them all; the next gets nothing", async () => {
    const node = newNode();
    const two = (name) =>
      portClaim(name, { name: "a", pool: "7000-7199" }, { name: "b", pool: "7000-7199" });
    const answers = await Promise.all(times(100, (i) => node.admit(two(`c${i}`))));
    expect(answers.flatMap(({ result }) => numbers(result)).sort()).toEqual(
      times(200, (i) => 7000 + i),
    );
    expect((await node.admit(two("late"))).result.reasons).toEqual(["PortRangeExhausted"]);
    expect(await node.holders()).toHaveLength(200);
  });

  test("a pick avoids what the same request asks for, even further down", async () => {
    const { results } = await newNode().admit(
      list(portClaim("a", { name: "pick" }, { name: "fixed", hostPort: 20000 }), pod("b", [20001])),
    );
    expect(results[0].ports).toEqual([
      { name: "fixed", protocol: "TCP", hostIP: "0.0.0.0", hostPort: 20000, count: 1 },
      {
        name: "pick",
        protocol: "TCP",
        hostIP: "0.0.0.0",
        hostPort: 20002,
        count: 1,
        dynamic: true,
      },
    ]);
    expect(results[1].admitted).toBe(true);
  });

  test("a replacement keeps the picks that it leaves unchanged, against its own request too", async () => {
    const node = newNode();
    await node.admit(
      portClaim("a", { name: "x", pool: "7000-7003" }, { name: "y", pool: "7000-7003" }),
    );
    await node.setPhase("a", "Running");
    const next = portClaim("a", { name: "x", pool: "7000-7009" }, { name: "y", pool: "7000-7003" });
    const { results } = await node.admit(list(pod("thief", [7001]), next), "replace=true");
    expect([results[0].admitted, ...numbers(results[1])]).toEqual([false, 7002, 7001]);
  });

  test("a claim takes no pod slot", async () => {
    const node = newNode();
    await node.set({ status: { allocatable: { pods: "1" } } });
    expect(
      (
        await node.admit(
          list(portClaim("c", { name: "x" }), pod("a"), portClaim("d", { name: "x" })),
        )
      ).status,
    ).toBe(201);
  });

  test("a Compose host range with one container port is a pick for each replica", async () => {
    const { results } = await newNode().admit(
      'services: {web: {image: x, scale: 3, ports: ["8000-8001:80"]}}',
    );
    expect(results.map((result) => result.reason ?? numbers(result)[0])).toEqual([
      8000,
      8001,
      "PortRangeExhausted",
    ]);
  });

  test("reserving a port in use warns, and the holder stays", async () => {
    const node = newNode();
    await node.admit(pod("a", [22]));
    const { body } = await node.set({
      spec: { reservedPorts: [{ name: "ssh", ports: 22, protocols: ["TCP"] }] },
    });
    expect(body.status.warnings).toEqual([
      expect.stringMatching(/22\/TCP is reserved as ssh.*default\/a/),
    ]);
    expect(await node.holders()).toEqual(["22/TCP ssh", "22/TCP a"]);
    expect((await node.admit(pod("a", [22]))).status).toBe(200);
  });

  test.each([
    [[{ name: "a", hostPort: 65000, count: 537 }], "spec.ports[0].count"],
    [[{ name: "a", pool: "65000-65536" }], "spec.ports[0].pool"],
    [[{ name: "a", pool: "nowhere" }], "spec.ports[0].pool"],
    [[{ name: "a", pool: "constructor" }], "spec.ports[0].pool"],
    [[{ name: "a", pool: "7000-7999", hostPort: 80 }], "spec.ports[0].pool"],
    [[{ name: "a" }, { name: "a" }], "spec.ports[1].name"],
    [[{ name: "a", protocol: "UDP" }], "spec.ports[0].protocol"],
    [[{ name: "a", count: 0 }], "spec.ports[0].count"],
    [[], "spec.ports"],
  ])("%j is a 422 at %s", async (ports, field) => {
    const node = newNode();
    expect((await node.admit(portClaim("c", ...ports))).body).toMatchObject({
      code: 422,
      details: { causes: [{ field }] },
    });
    expect((await node.call("GET", "")).status).toBe(404);
  });
});

describe("the workload learns its ports", () => {
  test.each([
    [false, { name: "game-udp", protocol: "UDP", containerPort: 7777, hostPort: 7000 }],
    [true, { name: "game-udp", protocol: "UDP", containerPort: 7000, hostPort: 7000 }],
  ])("with hostNetwork: %s", async (hostNetwork, expected) => {
    const node = newNode();
    const container = {
      ports: [{ name: "game-udp", protocol: "UDP", containerPort: 7777 }],
      env: [{ name: "OWN", value: "1" }],
    };
    const manifest = asking("- {name: game-udp, protocols: [UDP], pool: 7000-7999}", {
      container,
      spec: { hostNetwork },
    });
    await node.admit(manifest);
    const stored = await node.get("game");
    expect(stored.spec.containers[0].ports).toEqual([expected]);
    expect(stored.spec.containers[0].env).toEqual([
      { name: "PORTLEDGER_PORT_GAME_UDP", value: "7000" },
      { name: "OWN", value: "1" },
    ]);
    expect(await node.holders()).toEqual(["7000/UDP game"]);
    expect([(await node.admit(manifest)).status, (await node.admit(stored)).status]).toEqual([
      200, 200,
    ]);
  });

  test.each([
    [portClaim("game", { name: "x", protocols: ["udp"] })],
    ['services: {game: {image: x, ports: ["8000-8009:80", "90-99:90-99", "22:22"]}}'],
  ])("what is stored for %j reads back unchanged", async (manifest) => {
    const node = newNode();
    await node.admit(manifest);
    expect((await node.admit(await node.get("game"))).status).toBe(200);
  });

  test.each([
    [{ hostPort: 8080 }, "hostPort"],
    [{ protocol: "UDP" }, "protocol"],
  ])("a container port with %j contradicts its request", async (port, field) => {
    const manifest = asking('[{"name": "http"}]', {
      container: { ports: [{ name: "http", containerPort: 80, ...port }] },
    });
    expect((await newNode().admit(manifest)).body.details.causes[0].field).toBe(
      `spec.containers[0].ports[0].${field}`,
    );
  });
});

describe("leases", () => {
  const alarmOf = (node) => node.inside((_, { storage }) => storage.getAlarm());

  test("the alarm ends a lease by itself, with nobody asking", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]), "ttlSeconds=1");
    const pods = () =>
      node.inside((_, { storage }) => storage.sql.exec("SELECT name FROM pods").toArray());
    await vi.waitFor(async () => expect(await pods()).toEqual([]), { timeout: 20_000 });
    expect((await node.events()).at(-1)).toMatchObject({
      reason: "LeaseExpired",
      involvedObject: { name: "a" },
    });
  });

  test("an alarm that rings early, after a renewal, sets the next", async () => {
    const advance = stopClock();
    const node = newNode();
    const { uid } = (await node.admit(pod("a", [80]), "ttlSeconds=10")).result;
    const first = await alarmOf(node);
    advance(5);
    const { body } = await node.call("POST", "/pods/default/a/renew", { uid, ttlSeconds: 60 });
    await node.restart();
    advance(5);
    expect(await alarmOf(node)).toBe(first);
    await runDurableObjectAlarm(env.NODE_LEDGER.getByName(node.name));
    expect(await alarmOf(node)).toBe(Date.parse(body.status.expiresAt));
  });

  test("renewing needs the uid, and a lease", async () => {
    const node = newNode();
    const { uid } = (await node.admit(pod("a", [80]))).result;
    expect((await node.call("POST", "/pods/default/a/renew?ttlSeconds=5")).status).toBe(400);
    expect((await node.call("POST", `/pods/default/a/renew?ttlSeconds=5&uid=${uid}`)).status).toBe(
      409,
    );
  });

  test("neither a retry nor a replacement extends one", async () => {
    const advance = stopClock();
    const node = newNode();
    const { expiresAt } = (await node.admit(pod("a", [80]), "ttlSeconds=10")).result;
    advance(5);
    expect((await node.admit(pod("a", [80]), "ttlSeconds=10")).result.expiresAt).toBe(expiresAt);
    expect((await node.admit(pod("a", [81]), "replace=true")).result.expiresAt).toBe(expiresAt);
  });

  test.each(["0", "-5", "1.5", "99999999999"])("ttlSeconds=%s is a 422", async (ttl) => {
    const { body } = await newNode().admit(pod("a"), `ttlSeconds=${ttl}`);
    expect(body).toMatchObject({ code: 422, details: { causes: [{ field: "ttlSeconds" }] } });
  });
});

describe("waiting", () => {
  test("a waiter is Pending, and keeps its place when posted again", async () => {
    const node = newNode();
    const first = await node.admit(list(pod("a", [80]), pod("b", [80])), "onReject=wait");
    const again = await node.admit(pod("b", [80]), "onReject=wait");
    expect([first.status, again.status, first.body.admitted]).toEqual([202, 202, false]);
    expect(again.result).toEqual(first.results[1]);
    expect((await node.get("b")).status).toMatchObject({
      phase: "Pending",
      reason: "HostPortConflict",
    });
    await node.delete("a");
    expect((await node.get("b")).status).not.toHaveProperty("reason");
  });

  test("nobody slips in between a release and the waiter", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("waiter", [80])), "onReject=wait");
    await Promise.all(
      times(21, (i) => (i === 10 ? node.delete("a") : node.admit(pod(`p${i}`, [80])))),
    );
    expect(await node.holders()).toEqual(["80/TCP waiter"]);
  });

  test("a pod waits for resources too", async () => {
    const node = newNode();
    await node.set({ status: { allocatable: { pods: "1" } } });
    await node.admit(list(pod("a"), pod("b"), pod("c"), pod("d")), "onReject=wait");
    await node.delete("a");
    expect(await node.states()).toEqual(["b Granted", "c Waiting", "d Waiting"]);
    await node.call("PATCH", "", { status: { allocatable: { pods: "2" } } });
    expect(await node.states()).toEqual(["b Granted", "c Granted", "d Waiting"]);
  });

  test("a holder is not traded for a place in the queue", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [81])));
    expect((await node.admit(pod("a", [81]), "replace=true&onReject=wait")).status).toBe(409);
    expect(await node.states()).toEqual(["a Granted", "b Granted"]);
  });
});
