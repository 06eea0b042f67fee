import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Client } from "../../src/client";
import { COMPATIBILITY_DATE, DURABLE_OBJECTS } from "../../src/protocol/bindings";
import { pod, times } from "../support/pods";
import {
  all,
  CLI,
  cli,
  eventually,
  folder,
  ROOT,
  serve,
  shell,
  startCli,
  TOKEN,
} from "../support/processes";

const post = (url, body) =>
  fetch(`${url}/v1/nodes/n1/pods`, {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify(body),
  });

test("the lines that it prints show a refusal, and the token stays in its file", async () => {
  const service = await serve({ env: {}, data: join(folder(), "it's here") });
  await eventually(() => expect(service.stdout).toContain('"second"'));
  const { stdout } = await shell(service.stdout.match(/^curl .*/gm).join("\n"));
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { admitted: true },
    {
      admitted: false,
      results: [{ message: expect.stringContaining("held by pod default/first") }],
    },
  ]);
  const file = join(service.data, "admin-token");
  const client = new Client({ url: service.url, token: readFileSync(file, "utf8") });
  expect(await all(client.nodes())).toEqual([]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(service.stdout + service.stderr).not.toContain(readFileSync(file, "utf8").trim());
  expect(service.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
});

test("of 200 concurrent requests for one port, one is granted", async () => {
  const { url } = await serve();
  const answers = await Promise.all(times(200, (i) => post(url, pod(`p${i}`, [8080]))));
  expect(answers.map(({ status }) => status).sort()).toEqual([201, ...times(199, () => 409)]);
});

test.each(["serve", "workerd"])(
  "after kill -9 of %s under load, every acknowledged grant is there",
  async (victim) => {
    const service = await serve();
    const client = new Client({ url: service.url, token: TOKEN, retries: 0 });
    const acknowledged = [];
    let next = 0;
    const load = times(8, async () => {
      while (next < 5000) {
        const i = next++;
        const { results } = await client.admit(`n${i % 3}`, pod(`p${i}`, [1000 + i]));
        acknowledged.push(results[0].uid);
      }
    });
    const cut = Promise.allSettled(load);
    await eventually(() => expect(acknowledged.length).toBeGreaterThan(150));
    const workerd = Number(
      execFileSync("pgrep", ["-P", `${service.child.pid}`], { encoding: "utf8" }),
    );
    process.kill(victim === "serve" ? service.child.pid : workerd, "SIGKILL");
    expect((await cut).map(({ status }) => status)).toEqual(times(8, () => "rejected"));
    expect(await service.exited).toBe(victim === "serve" ? null : 2);

    const again = await serve({ data: service.data, port: new URL(service.url).port });
    const held = (await Promise.all(times(3, (i) => all(again.client.ports(`n${i}`))))).flat();
    expect(held.map(({ holder }) => holder.uid)).toEqual(expect.arrayContaining(acknowledged));
  },
);

test.each(["SIGINT", "SIGTERM"])("%s stops it cleanly, and the token survives", async (signal) => {
  const service = await serve({ env: {} });
  const token = readFileSync(join(service.data, "admin-token"), "utf8");
  await new Client({ url: service.url, token }).admit("n1", pod("a", [80]));
  service.child.kill(signal);
  expect(await service.done).toMatchObject({ code: 0, stderr: "" });
  const { url } = await serve({ env: {}, data: service.data });
  expect((await new Client({ url, token }).admit("n1", pod("b", [80]))).admitted).toBe(false);
});

test("of several that start at once on one folder, one runs", async () => {
  const data = join(folder(), "a-path-longer-than-a-socket-may-have".repeat(4));
  const racers = times(3, () => startCli(["serve", "--port", "0", "--data", data]));
  await eventually(() => {
    const outcomes = racers.map(({ stdout, stderr, child }) =>
      stdout.includes("ready") ? "ready" : `${child.exitCode} ${/in use by another/.test(stderr)}`,
    );
    expect(outcomes.sort()).toEqual(["2 true", "2 true", "ready"]);
  });
});

test("a busy port, a low descriptor limit and a bad folder each get one clear line", async () => {
  const { port } = new URL((await serve()).url);
  const failures = [
    [
      await cli(["serve", "--port", port, "--data", folder()]),
      `port ${port} on 127.0.0.1 is already in use`,
    ],
    [await shell(`ulimit -n 256; exec node "${CLI}" serve --port 0`), "file descriptors is 256"],
    [await cli(["serve", "--data", join(folder({ file: "" }), "file")]), "as the data folder"],
  ];
  for (const [{ code, stderr }, cause] of failures) {
    expect([code, stderr.trim().split("\n")]).toEqual([2, [expect.stringContaining(cause)]]);
  }
});

const HUGE = "x".repeat(40 * 2 ** 20);

test.each([
  ["a length", `Content-Length: ${HUGE.length}`, HUGE],
  ["chunks", "Transfer-Encoding: chunked", `${HUGE.length.toString(16)}\r\n${HUGE}\r\n0\r\n\r\n`],
])("a caller that reads only once all is sent gets its 413, with %s", async (_, header, body) => {
  const { port } = new URL((await serve()).url);
  const socket = connect(Number(port), "127.0.0.1");
  const head = `POST /v1/nodes/n1/pods HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${TOKEN}\r\n${header}\r\n\r\n`;
  await new Promise((sent, fail) => {
    socket.on("error", fail).write(head + body, (error) => (error ? fail(error) : sent()));
  });
  const [answer] = await once(socket, "data");
  socket.destroy();
  expect(`${answer}`).toMatch(/^HTTP\/1.1 413 /);
});

test("wrangler.toml has the date and the classes that serve has", () => {
  const text = readFileSync(join(ROOT, "wrangler.toml"), "utf8");
  const bindings = Array.from(text.matchAll(/name = "(\w+)"\nclass_name = "(\w+)"/g), (match) =>
    match.slice(1),
  );
  expect([/compatibility_date = "(.+)"/.exec(text)[1], bindings]).toEqual([
    COMPATIBILITY_DATE,
    Object.entries(DURABLE_OBJECTS),
  ]);
});

describe("--cluster checks before it starts", () => {
  const env = {
    PORTLEDGER_ADMIN_TOKEN: TOKEN,
    PORTLEDGER_CLUSTER_KEY: "k".repeat(32),
    AWS_ACCESS_KEY_ID: "id",
    AWS_SECRET_ACCESS_KEY: "hunter2",
    AWS_ENDPOINT_URL: "http://127.0.0.1:1",
  };
  const joining = "--cluster s3://b/p --peer-address 127.0.0.1:0";
  const attempt = (flags, changes, data = folder()) =>
    cli(["serve", "--port", "0", "--data", data, ...flags.split(" ")], {
      env: { ...env, ...changes },
    });

  test.each([
    [joining, { PORTLEDGER_CLUSTER_KEY: "" }, "PORTLEDGER_CLUSTER_KEY is not set"],
    [joining, { PORTLEDGER_CLUSTER_KEY: "hunter2" }, "at least 32 bytes"],
    [joining, { PORTLEDGER_ADMIN_TOKEN: " " }, "each instance would differ"],
    [joining, {}, /cannot use the bucket s3:\/\/b\/p .*Connection refused/],
    ["--cluster s3://id:hunter2@b/p --peer-address 127.0.0.1:0", {}, "must be s3://BUCKET/PREFIX"],
    ["--cluster s3://b/p", {}, "needs --peer-address"],
    ["--peer-address 127.0.0.1:0", {}, "need --cluster"],
    ["--cluster s3://b/p --peer-address 203.0.113.7:7000", {}, "is a public address"],
    [`${joining} --advertise [2001:db8::1]:7000`, {}, "is a public address"],
    ["--cluster s3://b/p --peer-address 0.0.0.0:0", {}, "add --advertise"],
  ])("%s, with %j", async (flags, changes, cause) => {
    const { code, stdout, stderr } = await attempt(flags, changes);
    expect([code, stdout, stderr.includes("hunter2")]).toEqual([2, "", false]);
    expect(stderr).toMatch(cause);
  });

  test("and leaves the folder of a single serve untouched", async () => {
    const single = await serve();
    await single.client.admit("n", pod("a", [80]));
    single.child.kill();
    await single.exited;
    const listing = () => execFileSync("ls", ["-lRA", "-i", single.data], { encoding: "utf8" });
    const before = listing();
    expect(await attempt(joining, {}, single.data)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("portledger export"),
    });
    expect(listing()).toBe(before);
  });
});
