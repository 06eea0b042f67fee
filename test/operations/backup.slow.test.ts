import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client";
import { contents, populate } from "../support/installation";
import { pod, seen, times } from "../support/pods";
import { all, cli, eventually, folder, serve } from "../support/processes";

const file = join(folder(), "backup.jsonl");
const web = { node: "one", namespace: "default", name: "web" };
let source, revoked, original;

beforeAll(async () => {
  source = await serve();
  ({ revoked } = await populate(source.client, 1500));
  original = await contents(source);
  expect(await cli(["export", file], { env: source.env })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("3 nodes"),
  });
});

test("a round trip changes nothing that a caller can see, and repeating it does not either", async () => {
  const target = await serve();
  for (const [args, input] of [[[file]], [[], readFileSync(file, "utf8")]]) {
    expect(await cli(["import", ...args], { env: target.env, input })).toMatchObject({ code: 0 });
    expect(await contents(target)).toEqual(original);
  }
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await all(target.client.fleetPorts({ port: 2499 }))).toHaveLength(1);
  await expect(
    new Client({ url: target.url, token: revoked }).admit("gone", pod("a")),
  ).rejects.toThrow("revoked");
  const { metadata } = await target.client.getPod(web);
  await target.client.deletePod({ ...web, uid: metadata.uid }, { force: true });
  expect((await all(target.client.ports("one", { port: 80 })))[0].holder.name).toBe("z-first");
});

test("a damaged file imports nothing", async () => {
  const target = await serve();
  const text = readFileSync(file, "utf8");
  const lines = text.trimEnd().split("\n");
  const damaged = [
    "",
    "{}",
    text.slice(0, -200),
    lines.slice(0, -1).join("\n"),
    lines.toSpliced(2, 1).join("\n"),
    text.replace('"hostPort":80', '"hostPort":90'),
    text + text,
    text.replace('"version":3', '"version":4'),
  ];
  for (const input of damaged)
    expect((await cli(["import"], { env: target.env, input })).code).toBe(2);
  expect(await all(target.client.nodes())).toEqual([]);
  expect(
    (
      await cli(["import", "--dry-run"], {
        env: target.env,
        input: `\uFEFF${text.replaceAll("\n", "\r\n")}`,
      })
    ).code,
  ).toBe(0);
  expect(await all(target.client.nodes())).toEqual([]);
});

test("an import overwrites no pod unless told to, takes no port, and lowers no revision", async () => {
  const target = await serve();
  const importing = (...args) => cli(["import", file, ...args], { env: target.env });
  const { results } = await target.client.admit("one", [pod("web", [8080]), pod("squatter", [82])]);
  for (let i = 0; i < 60; i++) await target.client.admit("one", pod(`extra-${i}`));
  const before = await contents(target);
  expect(await importing()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--overwrite"),
  });
  expect(await importing("--overwrite")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("default/squatter"),
  });
  expect(await contents(target)).toEqual(before);

  const report = (pods) =>
    target.client.report("one", "agent", { observedAt: new Date().toISOString(), pods });
  await report([seen(results[1])]);
  await target.client.deletePod(results[1]);
  expect((await importing("--overwrite")).stderr).toContain("default/squatter");
  await report([]);
  expect((await importing("--overwrite")).code).toBe(0);
  const uids = async ({ client }) =>
    (await all(client.pods("one"))).map(
      ({ metadata, status }) => `${metadata.uid} ${status.state}`,
    );
  expect(await uids(target)).toEqual(expect.arrayContaining(await uids(source)));
  expect(Number((await target.client.getPod(web)).metadata.resourceVersion)).toBeGreaterThan(62);
});

/** Where each placed pod is, by the nodes and by the directory. */
async function whereabouts({ client }) {
  const onNodes = [];
  for (const {
    metadata: { name: node },
  } of await all(client.nodes()))
    for (const { metadata } of await all(client.pods(node, { live: true })))
      onNodes.push(`${metadata.name} ${node}`);
  const listed = (await all(client.scheduledPods())).map(
    ({ metadata, spec }) => `${metadata.name} ${spec.nodeName}`,
  );
  return [onNodes.sort(), listed.filter((each) => !each.endsWith("undefined")).sort()];
}

test("a pod that moves or goes between two nodes of an export is restored once, and in the directory", async () => {
  const { client, url, env } = await serve();
  const cordon = (node, unschedulable) => client.patchNode(node, { spec: { unschedulable } });
  const placed = {};
  for (const [node, other, names] of [
    ["a", "b", ["forth", "gone"]],
    ["b", "a", ["back"]],
  ]) {
    await Promise.all([cordon(node, false), cordon(other, true)]);
    for (const result of (await client.place(names.map((name) => pod(name)))).results)
      placed[result.name] = result;
  }
  await cordon("a", false);
  const proxy = createServer(async (request, response) => {
    if (request.url === "/v1/backup/nodes/b?live=true") {
      await client.deletePod(placed.gone);
      for (const name of ["forth", "back"])
        await client.writeStatus(placed[name], { phase: "Failed", reason: "OutOfcpu" });
      await eventually(async () =>
        expect((await whereabouts({ client }))[1]).toEqual(["back a", "forth b"]),
      );
    }
    const answer = await fetch(url + request.url, {
      headers: { Authorization: request.headers.authorization },
    });
    response.writeHead(answer.status).end(await answer.text());
  }).listen(0, "127.0.0.1");
  onTestFinished(() => proxy.close());
  await once(proxy, "listening");
  const { stdout: input } = await cli(["export"], {
    env: { ...env, PORTLEDGER_URL: `http://127.0.0.1:${proxy.address().port}` },
  });
  const target = await serve();
  expect((await cli(["import"], { env: target.env, input })).code).toBe(0);
  await eventually(async () =>
    expect(await whereabouts(target)).toEqual(times(2, () => ["back a", "forth b", "gone a"])),
  );
});

test("exports under concurrent placement restore with no double and no orphan", async () => {
  const { client, env } = await serve();
  for (let i = 0; i < 12; i++) await client.putNode(`n${i}`, {});
  let busy = true;
  const churn = times(4, async (worker) => {
    for (let turn = 0; busy && turn < 2000; turn++) {
      const name = { namespace: "default", name: `p${worker}-${turn % 3}` };
      const [result] = (await client.place(pod(name.name))).results;
      if (turn % 4 === 0)
        await client.writeStatus(result, { phase: "Failed", reason: "OutOfcpu" }).catch(() => {});
      else if (turn % 4 < 3) await client.deletePod({ ...name, uid: result.uid }).catch(() => {});
    }
  });
  const backups = [];
  for (let i = 0; i < 3; i++) backups.push((await cli(["export"], { env })).stdout);
  busy = false;
  await Promise.all(churn);
  for (const input of backups) {
    const target = await serve();
    expect((await cli(["import"], { env: target.env, input })).code).toBe(0);
    await eventually(async () => {
      const [onNodes, listed] = await whereabouts(target);
      expect(onNodes).toEqual(listed);
    });
  }
});
