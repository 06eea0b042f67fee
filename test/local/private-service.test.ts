// From a cold start, with nothing configured.
import { appendFileSync, cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { times } from "../support/pods";
import { cli, eventually, folder, ROOT, serve, start, startCli } from "../support/processes";

const STARTED = "started a private service";

function machine(more) {
  const env = { XDG_STATE_HOME: folder(), ...more };
  const state = join(env.XDG_STATE_HOME, "portledger");
  const services = () =>
    readdirSync(env.XDG_STATE_HOME, { recursive: true })
      .filter((name) => /^portledger\/serve-\d+\.json$/.test(name))
      .map((name) => JSON.parse(readFileSync(join(state, "..", name), "utf8")));
  return { env, services, run: (line) => cli(line.split(" "), { env }) };
}

test("racing commands start one service, on loopback, and one of them says so", async () => {
  const { run, services } = machine();
  const done = await Promise.all(
    times(5, (i) => run(`claim c${i} --port http --pool 21000-21099 -o env`)),
  );
  expect(new Set(done.map(({ stdout }) => stdout)).size).toBe(5);
  expect(done.filter(({ stderr }) => stderr.includes(STARTED))).toHaveLength(1);
  expect(services()).toMatchObject([{ url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:/) }]);
  expect(await run("release c0")).toMatchObject({ code: 0, stderr: "" });
});

test("a fleet command starts none, nor does any command that has a URL or finds a serve", async () => {
  const { run, env, services } = machine();
  expect((await run("get nodes")).code).toBe(2);
  const away = { ...env, PORTLEDGER_URL: "http://127.0.0.1:1", PORTLEDGER_TOKEN: "t" };
  expect((await cli(["release", "a"], { env: away })).code).toBe(2);
  expect(services()).toEqual([]);
  const { url } = await serve({ env });
  expect([(await run("ls")).code, services()]).toMatchObject([0, [{ url }]]);
});

test("it ends when idle, but not under a lease, and its claims last", async () => {
  const { run, services } = machine({ PORTLEDGER_IDLE_SECONDS: "3" });
  await run("claim kept --port 21100");
  await run("claim brief --port 21101 --ttl 5");
  await eventually(() => expect(services()).toEqual([]));
  expect([
    (await run("claim a --port 21100")).code,
    (await run("claim b --port 21101")).code,
  ]).toEqual([1, 0]);
});

test("another release replaces it, and another install of the same one does not", async () => {
  const { run, env, services } = machine();
  await run("claim kept --port 21110");
  const [{ pid }] = services();
  const install = folder({ "package.json": { type: "module" } });
  cpSync(join(ROOT, "dist"), join(install, "dist"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(install, "node_modules"));
  const who = () =>
    start(process.execPath, [join(install, "dist/cli.js"), "who", "21110"], { env }).done;
  await who();
  expect(services()).toMatchObject([{ pid }]);
  appendFileSync(join(install, "dist/worker.js"), "\n// newer\n");
  expect((await who()).stdout).toContain("default/kept");
  expect(services().map((each) => each.pid === pid)).toEqual([false]);
});

test("if it dies, a command runs on, and keeps its port", async () => {
  const { run, env, services } = machine();
  const running = startCli(
    ["run", "--ttl", "1", "--port", "21120", "sh", "-c", "echo up; sleep 3; echo done"],
    { env },
  );
  await eventually(() => expect(running.stdout).toContain("up"));
  process.kill(services()[0].pid, "SIGKILL");
  expect((await run("claim thief --port 21120")).stderr).toContain("held by command");
  expect(await running.done).toMatchObject({ code: 0, stdout: "up\ndone\n" });
  expect((await run("claim thief --port 21120")).code).toBe(0);
});
