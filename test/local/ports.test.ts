import { beforeAll, describe, expect, test } from "vitest";
import { all, cli, eventually, folder, serve, startCli, TOKEN } from "../support/processes";

let service;
beforeAll(async () => {
  service = await serve();
});

const words = (line) => line.split(" ");
const run = (line, ...command) => startCli([...words(line), ...command], { env: service.env });
const held = async (node) =>
  (await all(service.client.ports(node))).map(
    ({ hostPort, protocol }) => `${hostPort}/${protocol}`,
  );

/** The child's pipes close only once it and all it started have ended. */
const SLEEPER = ["sh", "-c", "trap '' TERM; echo up; sleep 600 & wait"];
const up = (running) => eventually(() => expect(running.stdout).toContain("up"));

describe("claim and release", () => {
  test("claim, be refused, release", async () => {
    const first = await run("claim a --node c1 --port game/tcp+udp,pool=7000-7009 --port 22 -o env")
      .done;
    expect(first).toMatchObject({
      code: 0,
      stdout: "PORTLEDGER_PORT_22=22\nPORTLEDGER_PORT_GAME=7000\n",
    });
    expect(await run("claim b --node c1 --port ssh=20-29").done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("default/a"),
    });
    expect((await run("release a --node c1 --uid stale").done).code).toBe(2);
    expect(await held("c1")).toEqual(["22/TCP", "7000/TCP", "7000/UDP"]);
    expect((await run("release default/a --node c1").done).code).toBe(0);
    expect(await held("c1")).toEqual([]);
  });

  test("--wait returns once granted, and leaves the queue when interrupted", async () => {
    await run("claim a --node c2 --port 80").done;
    const waiters = [];
    for (const name of ["quitter", "stayer"]) {
      const waiter = run(`claim ${name} --node c2 --port 80 --wait`);
      await eventually(() => expect(waiter.stderr).toContain("waiting"));
      waiters.push(waiter);
    }
    waiters[0].child.kill("SIGINT");
    expect(await waiters[0].exited).toBe(130);
    await run("release a --node c2").done;
    expect(await waiters[1].done).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("claimed default/stayer"),
    });
  });

  test("a local service is found, and its token goes nowhere else", async () => {
    const env = { XDG_STATE_HOME: folder() };
    await serve({ env });
    expect((await cli(words("claim --node n --port http"), { env })).code).toBe(0);
    const elsewhere = await cli(words("claim --node n --port http"), {
      env: { ...env, PORTLEDGER_URL: service.url },
    });
    expect(elsewhere).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("set PORTLEDGER_TOKEN"),
    });
  });

  test.each(["x=70000", "x,size=2", "X", "x/http", "x,pool=nowhere"])(
    "--port %s is bad input",
    async (request) => {
      expect((await run(`claim --node c3 --port ${request}`).done).code).toBe(2);
    },
  );
});

describe("run", () => {
  test("passes the ports, hands back the exit code, and releases", async () => {
    const done = await run(
      "run --node r1 --port http --",
      "sh",
      "-c",
      "echo $PORTLEDGER_PORT_HTTP; exit 7",
    ).done;
    expect(done).toEqual({ code: 7, stdout: "20000\n", stderr: "" });
    expect(await held("r1")).toEqual([]);
  });

  test("renews for as long as the command lives, and forwards signals", async () => {
    const running = run(
      "run --node r2 --name job --port http --ttl 2 --",
      "sh",
      "-c",
      "trap 'exit 42' TERM; echo up; sleep 600 & wait",
    );
    await up(running);
    const expiry = async () =>
      Date.parse((await all(service.client.ports("r2")))[0].holder.expiresAt);
    const first = await expiry();
    await eventually(async () => expect(await expiry()).toBeGreaterThan(first + 2500));
    expect(await run("run --node r2 --name job --port http -- echo twin").done).toMatchObject({
      code: 1,
      stdout: "",
    });
    running.child.kill("SIGTERM");
    expect((await running.done).code).toBe(42);
    expect(await held("r2")).toEqual([]);
  });

  test("if it is killed, the command goes too and the lease lapses", async () => {
    const running = run("run --node r3 --port http --ttl 2 --", ...SLEEPER);
    await up(running);
    running.child.kill("SIGKILL");
    await running.done;
    await eventually(async () =>
      expect((await all(service.client.events("r3"))).at(-1).reason).toBe("LeaseExpired"),
    );
  });

  test("stops a command whose claim was taken away", async () => {
    const running = run("run --node r4 --name job --port http --ttl 2 --", ...SLEEPER);
    await up(running);
    await run("release job --node r4").done;
    expect(await running.done).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("not found"),
    });
  });

  test("stops a command when the service is away", async () => {
    const own = await serve({ env: { PORTLEDGER_ADMIN_TOKEN: TOKEN } });
    const running = startCli([...words("run --node r5 --port http --ttl 2 --"), ...SLEEPER], {
      env: own.env,
    });
    await up(running);
    own.child.kill("SIGKILL");
    expect(await running.done).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("could not renew"),
    });
  });

  test("a command that does not exist leaves nothing held", async () => {
    expect((await run("run --node r6 --port http -- ./no-such-program").done).code).toBe(127);
    expect(await held("r6")).toEqual([]);
  });
});
