// What each stored format has written must open whole in every later release. A fixture is never
// changed: for a new format, WRITE_FIXTURE=NAME adds one.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Client } from "../../src/client";
import { contents, populate } from "../support/installation";
import { pod, unwatched } from "../support/pods";
import { all, cli, eventually, folder, ROOT, serve, TOKEN } from "../support/processes";

const FIXTURES = join(ROOT, "test/fixtures/stored");

if (process.env.WRITE_FIXTURE) {
  const target = join(FIXTURES, process.env.WRITE_FIXTURE);
  mkdirSync(target);
  const service = await serve();
  const { revoked } = await populate(service.client);
  await service.client.patchNode("one", {});
  writeFileSync(
    join(target, "contents.json"),
    JSON.stringify({ revoked, contents: await contents(service) }),
  );
  await cli(["export", join(target, "backup.jsonl")], { env: service.env });
  service.child.kill();
  await service.exited;
  execFileSync("tar", [
    "--owner=0",
    "--group=0",
    "--numeric-owner",
    "-czf",
    join(target, "data.tar.gz"),
    "-C",
    service.data,
    "v3",
  ]);
}

// The first fixtures' tokens were signed with a secret that is now too short.
const env = { PORTLEDGER_ADMIN_TOKEN: TOKEN, PORTLEDGER_PREVIOUS_ADMIN_TOKEN: "test-token" };

const OPENERS = {
  "data folder": (fixture) => {
    const data = folder();
    execFileSync("tar", ["-xzf", join(fixture, "data.tar.gz"), "-C", data]);
    return serve({ data, env });
  },
  async backup(fixture) {
    const service = await serve({ env });
    expect((await cli(["import", join(fixture, "backup.jsonl")], { env: service.env })).code).toBe(
      0,
    );
    return service;
  },
};

const cases = readdirSync(FIXTURES).flatMap((name) =>
  Object.keys(OPENERS).map((kind) => [kind, name]),
);

test.each(cases)("the %s of %s opens whole, and goes on working", async (kind, name) => {
  const stored = JSON.parse(readFileSync(join(FIXTURES, name, "contents.json"), "utf8"));
  const service = await OPENERS[kind](join(FIXTURES, name));
  const { client, url } = service;
  // Later releases may add fields.
  expect(await contents(service)).toMatchObject(stored.contents);

  // A node that was described takes placed pods at once.
  const spec = { nodeSelector: { zone: "a" } };
  expect((await client.place(pod("new", [], { spec }), { dryRun: true })).results[0].node).toBe(
    "one",
  );

  const [web] = (await client.admit("one", pod("web", [80]))).results;
  expect([web.state, (await client.admit("one", pod("late", [7001]))).admitted]).toEqual([
    "Running",
    false,
  ]);
  await client.deletePod(web, { force: true });
  expect((await all(client.ports("one", { port: 80 })))[0].holder.name).toBe("z-first");
  const { metadata } = await client.getPod({ namespace: "default", name: "unassigned" });
  expect((await client.bind(metadata, "two")).admitted).toBe(true);
  await expect(new Client({ url, token: stored.revoked }).admit("gone", pod("a"))).rejects.toThrow(
    "revoked",
  );
});

test("a replica that an upgrade finds on a node without an agent stays, and is ready once the node is vouched for", async () => {
  const { client } = await OPENERS["data folder"](join(FIXTURES, "v2"));
  const kept = { namespace: "default", name: "kept" };
  const before = await all(client.pods("three"));
  await client.putWorkload(kept, { ...(await client.getWorkload(kept)), metadata: kept });
  const ready = (count) =>
    eventually(async () =>
      expect((await client.getWorkload(kept)).status.readyReplicas).toBe(count),
    );
  await client.patchNode("three", unwatched());
  await ready(1);
  await client.patchNode("three", { metadata: { annotations: null } });
  await ready(0);
  expect(await all(client.pods("three"))).toEqual(before);
});
