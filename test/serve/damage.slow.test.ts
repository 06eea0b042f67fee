// Each class of file is damaged in each way while a real `serve` is stopped.

import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { pod, times, unwatched, workload } from "../support/pods";
import { all, cli, eventually, folder, serve, TOKEN } from "../support/processes";

const backup = join(folder(), "backup.jsonl");
const onNode = (name, zone) => pod(name, [90], { spec: { nodeSelector: { zone } } });
let original;

async function stop(service) {
  service.child.kill();
  await service.exited;
}

beforeAll(async () => {
  const service = await serve();
  for (const name of ["victim", "other-1", "other-2"]) {
    await service.client.putNode(name, { metadata: { labels: { zone: name, all: "yes" } } });
    await service.client.admit(name, pod(`on-${name}`, [80]));
  }
  await service.client.place([onNode("placed", "victim"), pod("anywhere", [91])]);
  await cli(["export", backup], { env: service.env });
  await stop(service);
  original = service.data;
});

const DAMAGE = {
  deleted: (file) => rmSync(file),
  empty: (file) => writeFileSync(file, ""),
  garbage: (file) => writeFileSync(file, "garbage ".repeat(2000)),
  "overwritten after its first page": (file, bytes) => writeFileSync(file, bytes.fill(0x55, 4096)),
};

/** Serves a copy in which the databases of a class that have `text` are damaged. */
async function damaged(type, how, text = "", from = original) {
  const data = folder();
  cpSync(join(from, "v3"), join(data, "v3"), { recursive: true });
  const objects = join(data, "v3/do", `portledger-${type}`);
  for (const name of readdirSync(objects).filter((each) => /^[\da-f]{64}\.sqlite$/.test(each))) {
    const [file, journal] = [join(objects, name), join(objects, `${name}-wal`)];
    const bytes = readFileSync(file);
    if (!bytes.includes(text) && !(existsSync(journal) && readFileSync(journal).includes(text)))
      continue;
    rmSync(journal, { force: true });
    DAMAGE[how](file, bytes);
  }
  const service = await serve({ data });
  const call = async (method, path) =>
    (
      await fetch(service.url + path, { method, headers: { Authorization: `Bearer ${TOKEN}` } })
    ).json();
  return Object.assign(service, {
    call,
    run: (line) => cli(line.split(" "), { env: service.env }),
  });
}

describe.each(Object.keys(DAMAGE))("a file that is %s", (how) => {
  test("a ledger grants nothing, stops no command, and can be deleted by force", async () => {
    const { client, run, call } = await damaged("NodeLedger", how, "on-victim");
    await expect(
      client.admit("victim", pod("thief", [80]), { replace: true }),
    ).rejects.toMatchObject({
      status: {
        code: 503,
        message: expect.stringMatching(/node victim .*(?=.*backup)(?=.*--force)/),
      },
    });
    const earlier = join(folder({ backup: "earlier" }), "backup");
    const [listed, exported, applied] = await Promise.all([
      run("get pods"),
      run(`export ${earlier}`),
      run(`apply -l all=yes -f ${folder({ "a.json": pod("daemon", [70]) })}`),
    ]);
    for (const { code, stderr } of [listed, exported, applied])
      expect([code, stderr]).toEqual([2, expect.stringContaining("victim")]);
    expect([listed.stdout, readFileSync(`${earlier}.partial`, "utf8")]).toEqual(
      times(2, () => expect.stringContaining("on-other-2")),
    );
    expect([readFileSync(earlier, "utf8"), applied.stdout.match(/Granted/g).length]).toEqual([
      "earlier",
      2,
    ]);
    expect((await call("POST", "/v1/fleet/rebuild")).failed).toEqual(["victim"]);
    const { results } = await client.place(times(3, (i) => pod(`new-${i}`, [95])));
    expect(
      results.map(({ node, nodesByReason }) => node ?? nodesByReason.NodeUnavailable).sort(),
    ).toEqual([1, "other-1", "other-2"]);

    expect((await call("DELETE", "/v1/nodes/victim")).code).toBe(503);
    expect((await call("DELETE", "/v1/nodes/victim?force=true&uid=another")).code).toBe(409);
    expect((await run("delete node victim --force")).code).toBe(0);
    expect((await all(client.nodes())).length).toBe(2);
    expect((await run(`import ${backup} --node victim`)).code).toBe(0);
    expect((await client.admit("victim", pod("thief", [80]))).results[0].reason).toBe(
      "HostPortConflict",
    );
  });

  test("the index is made again from the ledgers, and no export lacks a node in silence", async () => {
    const { client, run, call } = await damaged("FleetIndex", how);
    const { code, stderr } = await run(`export ${join(folder(), "file")}`);
    const lost = how === "deleted" || how === "empty";
    expect([code, stderr]).toEqual(
      lost
        ? [0, expect.stringContaining("3 nodes")]
        : [2, expect.stringContaining("/v1/fleet/rebuild")],
    );
    expect(await call("POST", "/v1/fleet/rebuild")).toMatchObject({ message: "asked 3 nodes" });
    expect((await all(client.fleetPorts({ port: 80 }))).length).toBe(3);
  });

  test("the directory never places a pod a second time", async () => {
    const { client, run } = await damaged("PodDirectory", how);
    const again = await client.place(pod("anywhere", [91])).catch((error) => error);
    const pods = (
      await Promise.all(["victim", "other-1", "other-2"].map((node) => all(client.pods(node))))
    ).flat();
    const copies = pods.filter(({ metadata }) => metadata.name === "anywhere");
    expect(copies).toHaveLength(1);
    if (how === "deleted" || how === "empty")
      return expect(again.results[0]).toMatchObject({
        admitted: true,
        uid: copies[0].metadata.uid,
      });
    expect(again.message).toMatch(/portledger-PodDirectory\/\w+\.sqlite is damaged/);
    expect(await run(`export ${join(folder(), "file")}`)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(
        /lacks the workloads of \d+ shards?, .*Secrets.*, the placed pods of/,
      ),
    });
  });
});

describe("one shard of the directory", () => {
  let kept;
  beforeAll(async () => {
    const service = await serve();
    await service.client.putNode("n", unwatched());
    await service.client.admit("n", pod("pet"));
    const input = JSON.stringify(
      ["unlucky", "web"].map((name) => workload("Deployment", name, [])),
    );
    await cli(["apply", "--keep", "--wait", "-f", "-"], { env: service.env, input });
    await stop(service);
    kept = service.data;
  });

  test.each([
    ["garbage", "the workloads of 1 shard"],
    ["deleted", "1 workload that the service has lost (default/unlucky)"],
  ])("that is %s costs a backup its own share, and says so", async (how, lacks) => {
    const { run } = await damaged("PodDirectory", how, "unlucky", kept);
    const earlier = join(folder({ backup: "earlier" }), "backup");
    const { code, stderr } = await run(`export ${earlier}`);
    expect([code, readFileSync(earlier, "utf8")]).toEqual([2, "earlier"]);
    expect(stderr).toContain(`lacks ${lacks}`);
    expect((await run("get pods")).stdout).toMatch(/pet.*unlucky-.*web-/s);
    expect((await run("describe pod pet")).stdout).toContain("default/pet");
    const { env, client } = await serve();
    await cli(["import", `${earlier}.partial`], { env });
    expect((await all(client.workloads())).map(({ metadata }) => metadata.name)).toEqual(["web"]);
  });
});

test("a lost shard of the directory waits for a node that may have its pods", async () => {
  const first = await damaged("NodeLedger", "garbage", "on-victim");
  await stop(first);
  const { client, run } = await damaged("PodDirectory", "deleted", "placed", first.data);
  const place = () => client.place(pod("placed", [90]));
  await expect(place()).rejects.toThrow("waits for node victim");
  await run("delete node victim --force");
  expect((await place()).admitted).toBe(true);
});

test("importing one node mends its lost ledger, and leaves the others as they are now", async () => {
  const { client, run } = await damaged("NodeLedger", "deleted", "on-victim");
  await run("delete pod on-other-1 --node other-1");
  expect((await run(`import ${backup} --node typo`)).stderr).toContain("has no node typo");
  expect((await run(`import ${backup} --node victim`)).code).toBe(0);
  expect((await client.getPod({ namespace: "default", name: "placed" })).spec.nodeName).toBe(
    "victim",
  );
  const holders = async (node) => (await all(client.ports(node, { port: 80 }))).length;
  expect([await holders("victim"), await holders("other-1")]).toEqual([1, 0]);
});

test("a damaged file of alarms is named, and leases lapse again once it is removed", async () => {
  const first = await serve();
  await first.client.admit("n", pod("a", [80]), { ttlSeconds: 6 });
  await first.client.putNode("n", {});
  await stop(first);
  const file = join(first.data, "v3/do/portledger-NodeLedger/metadata.sqlite");
  for (const suffix of ["-wal", "-shm"]) rmSync(file + suffix, { force: true });
  DAMAGE.garbage(file);
  expect(await cli(["serve", "--port", "0", "--data", first.data])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(file),
  });
  rmSync(file);
  const { url, client } = await serve({ data: first.data });
  await fetch(`${url}/v1/fleet/rebuild`, {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}` },
  });
  await eventually(async () => expect(await all(client.fleetPorts())).toEqual([]));
});
