import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { Client } from "../../src/client";
import { contents, populate } from "../support/installation";
import { pod, seen } from "../support/pods";
import { all, cli, folder, serve } from "../support/processes";

const file = join(folder(), "backup.jsonl");
const web = { node: "one", namespace: "default", name: "web" };
let source, revoked, original;

beforeAll(async () => {
  source = await serve();
  ({ revoked } = await populate(source.client, 1500));
  original = await contents(source);
  expect(await cli(["export", file], { env: source.env })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("2 nodes"),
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
    text.replace('"version":1', '"version":2'),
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
