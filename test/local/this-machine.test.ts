// `run`, `claim`, `who`, `ls` and `prune` against this machine's real sockets and processes, with no agent.
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { basename, join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { thisProcess } from "../../src/host/processes";
import { all, cli, eventually, folder, serve, startCli } from "../support/processes";

const NODE = hostname().toLowerCase();
let service, env;
beforeAll(async () => {
  service = await serve();
  env = { ...service.env, XDG_STATE_HOME: folder() };
  await service.client.patchNode(NODE, { spec: { portPools: { default: "22000-22999" } } });
});

const run = (line, cwd, ...more) => cli([...line.split(" "), ...more], { env, cwd });

async function listening(port) {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return server;
}

test("a socket is seen by who, by a pick, by a refusal and by its suggestion", async () => {
  await Promise.all([22100, 22101].map(listening));
  expect(JSON.parse((await run("who 22100 -o json")).stdout).items).toMatchObject([
    {
      holder: {
        kind: "Listener",
        pid: process.pid,
        folder: process.cwd(),
        command: expect.stringContaining("node"),
      },
    },
  ]);
  expect((await run("claim a --port web,pool=22100-22109 -o env")).stdout).toBe(
    "PORTLEDGER_PORT_WEB=22102\n",
  );
  expect(await run("run --port 22100 true")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      `in use by process .*pid ${process.pid}.* in ${process.cwd()}; 22103 is free\n$`,
    ),
  });
  // Nothing of it is stored, since nobody would take it back.
  expect(
    (await all(service.client.ports(NODE))).filter(({ holder }) => holder.kind === "Listener"),
  ).toEqual([]);
});

test("a listener that an agent reported and that has closed since is in nobody's way", async () => {
  const listeners = [{ protocol: "TCP", hostIP: "0.0.0.0", hostPort: 22110 }];
  await service.client.report(NODE, "agent", { observedAt: new Date().toISOString(), listeners });
  expect((await run("who 22110")).stdout).toContain("Nobody");
  expect((await run("run --port 22110 true")).code).toBe(0);
  expect(
    (
      await service.client.admit(NODE, {
        kind: "PortClaim",
        metadata: { name: "afar" },
        spec: { ports: [{ name: "a", hostPort: 22110 }] },
      })
    ).admitted,
  ).toBe(false);
});

test("--wait waits for a socket to close, even if the queue would grant the port", async () => {
  await run("claim first --port 22120");
  const server = await listening(22120);
  const waiter = startCli("run --wait --port 22120 echo granted".split(" "), { env });
  await eventually(() => expect(waiter.stderr).toContain("held by claim default/first"));
  await run("release first");
  await eventually(() => expect(waiter.stderr).toContain("in use by process"));
  expect(waiter.stdout).toBe("");
  server.close();
  expect(await waiter.done).toMatchObject({ code: 0, stdout: "granted\n" });
});

test("a checkout and command keep their port while it is free", async () => {
  const repo = folder({
    ".git/HEAD": "ref: refs/heads/topic\n",
    "src/a": "",
    "app/package.json": {},
  });
  const port = async (cwd, line = "run printenv PORT") => Number((await run(line, cwd)).stdout);
  const first = await run("run printenv PORT", repo);
  const own = Number(first.stdout);
  expect(first.stderr).toContain(`http://localhost:${own}`);
  const others = [await port(join(repo, "app")), await port(repo, "run --env WEB printenv WEB")];
  expect(new Set([own, ...others]).size).toBe(3);
  expect(await port(join(repo, "src"))).toBe(own);
  await listening(own);
  expect(await port(repo)).not.toBe(own);
});

test("a run is listed by folder and command, and its claim ends with its process", async () => {
  const repo = folder({ ".git/HEAD": "ref: refs/heads/topic\n" });
  const listed = async () =>
    JSON.parse((await run("ls -o json")).stdout).items.filter((each) => each.folder === repo);
  const running = startCli(["run", "--port", "22130", "sh", "-c", "echo up; sleep 600 # hunter2"], {
    env,
    cwd: repo,
  });
  await eventually(() => expect(running.stdout).toContain("up"));
  expect(await listed()).toMatchObject([
    { branch: "topic", state: "running", ports: [{ hostPort: 22130 }] },
  ]);
  const pods = await all(service.client.pods(NODE, { live: true }));
  expect(pods.map(({ metadata }) => metadata.name)).toContain(`${basename(repo).toLowerCase()}-sh`);
  expect(JSON.stringify(pods)).not.toContain("hunter2");
  running.child.kill("SIGKILL");
  await running.done;
  expect([(await listed())[0].state, (await run("claim next --port 22130")).code]).toEqual([
    "stopped",
    0,
  ]);
  rmSync(repo, { recursive: true });
  expect((await listed())[0].state).toBe("folder gone");
  expect([(await run("prune")).stdout, await listed()]).toEqual([
    expect.stringContaining(repo),
    [],
  ]);
});

test("a claim from another machine, or one that makes no sense, is left alone", async () => {
  const here = { ...thisProcess(), started: "another-boot 1" };
  const owners = [
    { process: here },
    { process: { ...here, space: "elsewhere" } },
    { process: { pid: "../1" } },
  ];
  const items = owners.map((owner, at) => ({
    kind: "PortClaim",
    metadata: {
      name: `far-${at}`,
      annotations: { "portledger/checkout": JSON.stringify({ folder: "/", ...owner }) },
    },
    spec: { ports: [{ name: "a", hostPort: 22140 + at }] },
  }));
  await service.client.admit(NODE, items, { ttlSeconds: 600 });
  const { stderr } = await run("claim near --port 22140-22142");
  expect(stderr.match(/far-\d/g)).toEqual(["far-0", "far-1", "far-2"]);
});

test("what a command leaves in the background is ended with a word", async () => {
  expect(await run("run sh -c", undefined, "sleep 600 &")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("left in the background"),
  });
});
