import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { VERSION } from "../../src/protocol/version";
import { pod } from "../support/pods";
import { certificate, cli, eventually, ROOT, serve } from "../support/processes";

const DAMAGE = {
  removed: (file) => rmSync(file),
  emptied: (file) => truncateSync(file),
  garbled: (file) => writeFileSync(file, "x".repeat(50_000)),
  // Past its header, and in no page that loading a ledger reads.
  rotten(file) {
    const bytes = readFileSync(file);
    const page = bytes.lastIndexOf("involvedObject") >> 12;
    writeFileSync(file, bytes.fill(0xff, page << 12, (page + 1) << 12));
  },
};

test("doctor finds each damaged ledger, though nobody has called its node", async () => {
  const service = await serve();
  const names = Object.keys(DAMAGE);
  for (const name of [...names, "healthy"])
    await service.client.admit(name, pod(`on-${name}`, [80]));
  expect(await cli(["doctor"], service)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +address.*token.*clock.*version.*Nothing needs attention/s),
  });
  const folder = join(service.data, "v3/do/portledger-NodeLedger");
  await eventually(
    () => expect(readdirSync(folder).join()).not.toMatch(/\w{64}\.sqlite-wal/),
    40_000,
  );
  for (const file of readdirSync(folder).map((name) => join(folder, name)))
    DAMAGE[/"on-(\w+)"/.exec(readFileSync(file, "latin1"))?.[1]]?.(file);

  await eventually(async () => {
    const { code, stdout } = await cli(["doctor", "-o", "json"], service);
    expect([
      code,
      ...JSON.parse(stdout).items.map(({ reason, object }) => `${reason} ${object.name}`),
    ]).toEqual([
      1,
      ...["NodeLost emptied", "NodeLost removed", "NodeDamaged garbled", "NodeDamaged rotten"],
    ]);
  });
  expect((await cli(["get", "nodes"], service)).stdout).toMatch(
    /garbled +Damaged.*healthy +Ready.*removed +Lost/s,
  );
  for (const name of names) await service.client.deleteNode(name, { force: true });
  await eventually(async () =>
    expect((await cli(["doctor"], service)).stdout).toContain("Nothing needs attention"),
  );
}, 90_000);

test("a file that is removed while in use is noticed, in time to save its ledger", async () => {
  const service = await serve();
  await service.client.admit("busy", pod("a", [80]));
  const folder = join(service.data, "v3/do/portledger-NodeLedger");
  for (const name of readdirSync(folder)) if (/^\w{64}/.test(name)) rmSync(join(folder, name));
  await service.client.admit("busy", pod("b", [81]));
  await eventually(async () =>
    expect((await cli(["doctor"], service)).stdout).toMatch(/NodeLost.*busy was removed while/s),
  );
  const backup = join(service.data, "backup");
  await cli(["export", backup], service);
  service.child.kill();
  await service.exited;
  const again = await serve({ data: service.data });
  expect((await cli(["import", backup, "--node", "busy"], again)).code).toBe(0);
  expect((await cli(["get", "ports", "--node", "busy"], again)).stdout).toMatch(
    /80\/TCP.*81\/TCP/s,
  );
  await eventually(async () => expect((await cli(["doctor"], again)).code).toBe(0));
});

test("doctor names the step at which its way to the service ends", async () => {
  const service = await serve();
  const stranger = await serve({ args: certificate().flags });
  const answering = async (code, body) => {
    const server = createServer((_, response) =>
      response.writeHead(code).end(JSON.stringify(body)),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return `http://127.0.0.1:${server.address().port}`;
  };
  const metadata = { total: 0, time: "2020-01-01T00:00:00Z", version: VERSION };
  for (const [step, changed] of [
    ["address", { PORTLEDGER_URL: await answering(200, "<html>") }],
    ["address", { PORTLEDGER_URL: `${service.url}/v1` }],
    ["certificate", { PORTLEDGER_URL: stranger.url }],
    ["token", { PORTLEDGER_TOKEN: "wrong" }],
    [
      "clock",
      { PORTLEDGER_URL: await answering(200, { kind: "ProblemList", metadata, items: [] }) },
    ],
    [
      "version",
      { PORTLEDGER_URL: await answering(404, { kind: "Status", code: 404, message: "no route" }) },
    ],
  ]) {
    const { code, stdout } = await cli(["doctor"], { env: { ...service.env, ...changed } });
    expect([code, stdout.match(/FAILED \w+/g)], stdout).toEqual([1, [`FAILED ${step}`]]);
  }
});

test("the version is the package's", () => {
  expect(VERSION).toBe(JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).version);
});
