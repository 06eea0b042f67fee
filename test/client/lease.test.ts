// `client.lease`, against the service of `portledger/testing`, as built.
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ApiError, Client, RefusedError } from "../../src/client";
import { all, eventually, folder, ROOT, start } from "../support/processes";

const TESTING = join(ROOT, "dist/testing.js");
const game = [
  { name: "game", protocols: ["TCP", "UDP"], hostPort: 7777 },
  { name: "voice", count: 4 },
];
let service, client;

const connect = ({ url, token }, options) => new Client({ url, token, ...options });
beforeAll(async () => {
  service = await (await import(TESTING)).start();
  client = connect(service);
});
afterAll(() => service.stop());

test("a lease is placed, renewed, refused to others, and free at once when it is disposed of", async () => {
  await client.putNode("eu", {
    metadata: { labels: { zone: "eu" } },
    status: { addresses: [{ type: "ExternalIP", address: "192.0.2.1" }] },
  });
  const terms = { ports: game, ttlSeconds: 3, nodeSelector: { zone: "eu" }, name: "match" };
  const lease = await client.lease(terms);
  expect(lease).toMatchObject({
    node: "eu",
    address: "192.0.2.1",
    ports: { game: 7777, voice: 20000 },
  });
  const first = Date.parse((await client.getPod(lease)).status.expiresAt);
  await eventually(() => expect(Date.now()).toBeGreaterThan(first));
  for (const [rival, reason] of [
    [{ name: "other" }, "HostPortConflict"],
    [{}, "AlreadyExists"],
    [{ node: "eu" }, "AlreadyExists"],
  ]) {
    const error = await client.lease({ ...terms, ...rival }).catch((thrown) => thrown);
    expect([error instanceof RefusedError, error.decision.results[0].reason]).toEqual([
      true,
      reason,
    ]);
  }
  expect(lease.signal.aborted).toBe(false);
  await lease[Symbol.asyncDispose]();
  await lease.release();
  expect([lease.signal.aborted, await all(client.ports("eu"))]).toEqual([true, []]);
  await (await client.lease(terms)).release();
});

test.each([
  ["refuses", () => Promise.reject(new TypeError("connection refused"))],
  ["hangs", (signal) => once(signal, "abort").then(() => signal.throwIfAborted())],
])("when the network %s, the signal aborts while the ports are still held", async (node, fault) => {
  let cut = false;
  const cuttable = connect(service, {
    fetch: (url, init) => (cut ? fault(init.signal) : fetch(url, init)),
  });
  const lease = await cuttable.lease({ ports: game, ttlSeconds: 4, node });
  cut = true;
  await once(lease.signal, "abort");
  const abortedAt = Date.now();
  expect(lease.signal.reason.message).toContain("could not renew");
  const lapse = await eventually(
    async () =>
      (await all(client.events(node))).find(({ reason }) => reason === "LeaseExpired") ??
      Promise.reject(),
  );
  expect(Date.parse(lapse.lastTimestamp) + 1000).toBeGreaterThan(abortedAt);
});

test("a lease that is taken away aborts, and its release spares the successor", async () => {
  const terms = { ports: game, ttlSeconds: 2, node: "taken", name: "match" };
  const lease = await client.lease(terms);
  await client.deletePod(lease);
  const successor = await client.lease({ ...terms, ttlSeconds: 60 });
  if (!lease.signal.aborted) await once(lease.signal, "abort");
  await lease.release();
  expect((await client.getPod(successor)).metadata.uid).toBe(successor.uid);
  await successor.release();
});

test("a lease can wait, and leaves the queue if it is called off", async () => {
  const terms = { ports: game, ttlSeconds: 60, node: "queue" };
  const holder = await client.lease(terms);
  const off = new AbortController();
  await expect(
    client.lease({ ...terms, signal: off.signal, wait: () => off.abort() }),
  ).rejects.toThrow("aborted");
  const next = await client.lease({ ...terms, wait: () => holder.release() });
  expect([next.ports.game, (await all(client.pods("queue"))).length]).toEqual([7777, 1]);
  await next.release();
});

test("a lease without a sound length holds nothing", async () => {
  await expect(client.lease({ ports: game, node: "never" })).rejects.toThrow("needs ttlSeconds");
  await expect(client.lease({ ports: game, node: "never", ttlSeconds: 0.5 })).rejects.toThrow(
    ApiError,
  );
  await expect(client.getNode("never")).rejects.toThrow("not found");
});

test.each([
  ["is stopped", "await Promise.all([a.stop(), a.stop(), b.stop()])"],
  ["is killed", "process.kill(process.pid, 'SIGKILL')"],
])(
  "test services are quiet and apart, and leave nothing when their program %s",
  async (_, ending) => {
    const home = folder();
    const script = `
    const { start } = await import(${JSON.stringify(TESTING)});
    const [a, b] = await Promise.all([start(), start()]);
    const claim = (name) => ({ kind: "PortClaim", metadata: { name }, spec: { ports: [{ name, hostPort: 80 }] } });
    for (const [{ client }, name] of [[a, "a"], [b, "b"], [a, "c"]]) console.log((await client.admit("n", claim(name))).admitted);
    console.log(a.url);
    ${ending}`;
    const { stdout, stderr } = await start(
      process.execPath,
      ["--input-type=module", "-e", script],
      { cwd: home, env: { TMPDIR: home, HOME: home, XDG_STATE_HOME: home } },
    ).done;
    const [verdicts, url] = stdout.split(/\n(?=http)/);
    expect([verdicts, stderr]).toEqual(["true\ntrue\nfalse", ""]);
    await eventually(() => expect(readdirSync(home)).toEqual([]));
    await expect(fetch(url)).rejects.toThrow();
  },
);
