// A real `serve` loses its data, or gets older data, under a host that runs on.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { pod, workload } from "../support/pods";
import { startHost } from "../support/polling-kubelet";
import { all, cli, eventually, folder, serve } from "../support/processes";

const workerdOf = ({ child }) =>
  Number(execFileSync("pgrep", ["-P", `${child.pid}`], { encoding: "utf8" }));
const quick = { terminationGracePeriodSeconds: 1 };
const app = (image, name = "app") => pod(name, [], { container: { image }, spec: quick });
function web(image, spec = { replicas: 2 }) {
  const body = workload("Deployment", "web", [], spec, quick);
  body.spec.template.spec.containers[0].image = image;
  body.spec.template.metadata.annotations = { "portledger/ports": "[{name: http}]" };
  return body;
}

/** `older` and `backup` have version 1 of two apps. The host runs version 2, and a third app. */
async function installation() {
  let service = await serve();
  const host = await startHost(service, "vm");
  const run = (line, input) =>
    cli(line.split(" "), { env: service.env, input: JSON.stringify(input) });
  async function restart(data) {
    service.child.kill("SIGKILL");
    await service.exited;
    const chosen = data();
    service = await serve({ data: chosen, port: new URL(service.url).port });
    host.answers.length = 0;
  }
  const [older, backup] = [folder(), join(folder(), "backup")];
  await run("apply --node vm -f -", app("v1"));
  await run("apply --keep --wait --timeout 30 -f -", web("v1"));
  await run(`export ${backup}`);
  await restart(() => {
    cpSync(join(service.data, "v3"), join(older, "v3"), { recursive: true });
    return service.data;
  });
  await run("apply --node vm -f -", [app("v2"), app("v1", "new")]);
  await run("apply --keep --wait --timeout 30 -f -", web("v2"));
  const running = "app:v2 new:v1 web:v2 web:v2";
  await eventually(async () =>
    expect(await all(service.client.pods("vm", { live: true }))).toHaveLength(4),
  );
  expect(host.running()).toBe(running);
  Object.assign(host, { started: [], stopped: [] });
  const status = async () => (await run("get nodes")).stdout;
  return {
    ...{ host, run, restart, older, backup, status },
    isBehind: () => eventually(async () => expect(await status()).toContain("Behind")),
    endpoints: async () =>
      (await all(service.client.endpoints({ labelSelector: "app=web" })))
        .map(({ uid }) => uid)
        .sort(),
    async isServedUntouched(stopped = []) {
      host.answers.length = 0;
      await eventually(() => expect(host.answers).toContain(200));
      await pause(2000);
      expect([host.started, host.stopped, await status()]).toEqual([
        [],
        stopped,
        expect.stringContaining("Ready"),
      ]);
    },
  };
}

test.each([
  ["an empty folder", false],
  ["an older folder", true],
])("%s stops nothing, and applying adopts what runs", { timeout: 120_000 }, async (_, isOlder) => {
  const { host, run, restart, older, isBehind, isServedUntouched, endpoints } =
    await installation();
  const before = await endpoints();
  host.agent.child.kill("SIGSTOP");
  await restart(() => (isOlder ? older : folder()));
  // Before the host could say what it runs.
  await run("apply --node vm -f -", app("v2"));
  await eventually(() => expect(host.answers).toContain(503));
  host.agent.child.kill("SIGCONT");
  await isBehind();
  expect(await endpoints()).toEqual(before);
  if (isOlder) {
    await run("scale web --replicas 3");
    expect((await run("rollout status web --timeout 2")).stderr).toContain(
      "the data lacks 2 replicas",
    );
  }
  const kept = await run(
    "apply --keep --wait --timeout 30 -f -",
    web("v2", isOlder ? undefined : {}),
  );
  expect(kept).toMatchObject({
    stdout: expect.stringContaining("successfully rolled out: 2 of 2"),
    stderr: expect.stringMatching(/node vm is Behind.*\(default\/new\)/),
  });
  expect(host.answers).not.toContain(200);
  await run("delete pod new");
  await isServedUntouched(["new:v1"]);
  expect(await endpoints()).toEqual(before);
});

test.each([
  [
    "stopped",
    (service) => serve({ data: service.data, port: new URL(service.url).port }),
    "SIGKILL",
  ],
  ["frozen", (service) => process.kill(workerdOf(service), "SIGCONT"), "SIGSTOP"],
])("a lease outlasts a service that is %s, and then lapses", async (_, comeBack, signal) => {
  const service = await serve();
  const { client } = service;
  const [leased] = (await client.admit("n", pod("a", [80]), { ttlSeconds: 4 })).results;
  await client.admit("n", pod("waiter", [80]), { onReject: "wait" });
  process.kill(workerdOf(service), signal);
  await pause(7000);
  await comeBack(service);
  await pause(1000);
  expect((await client.renew(leased)).status.state).toBe("Granted");
  await eventually(async () =>
    expect((await all(client.ports("n")))[0].holder.name).toBe("waiter"),
  );
});

test("a backup stops nothing, wherever it is imported", { timeout: 180_000 }, async () => {
  const { run, restart, backup, isBehind, isServedUntouched } = await installation();
  const latest = join(folder(), "backup");
  await run(`export ${latest}`);
  expect((await run(`import ${backup} --overwrite`)).stderr).toMatch(
    /pod default.app runs on vm.*workload default.web runs/s,
  );
  await isServedUntouched();

  await restart(folder);
  await isBehind();
  const { stdout } = await run(`import ${backup} --dry-run`);
  expect(stdout).toMatch(
    /vm: pod default.app runs, in another version.*default.new runs, and the backup lacks it.*6 differences/s,
  );
  expect((await run(`import ${backup}`)).code).toBe(0);
  await pause(3000);
  await isBehind();
  await run("apply --node vm -f -", [app("v2"), app("v1", "new")]);
  await run("apply --keep --wait --timeout 30 -f -", web("v2"));
  await isServedUntouched();

  await restart(folder);
  await isBehind();
  expect(await run(`import ${latest}`)).toMatchObject({
    code: 0,
    stdout: expect.not.stringContaining("vm:"),
  });
  await isServedUntouched();
  expect((await run("rollout status web")).code).toBe(0);
});
