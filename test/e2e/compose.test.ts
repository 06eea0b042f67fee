// `portledger compose`, `check --host` and the agent, on a real Docker and on Podman's socket.

import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { follow, checkout as manualCheckout, stepsOf } from "../support/manual";
import { pod, times } from "../support/pods";
import { all, CLI, cli, eventually, folder, serve, start, startCli } from "../support/processes";
import { signIn } from "./browser";
import { answers, IMAGE, useEngines, web } from "./engines";

const run = useEngines();
const NODE = hostname().toLowerCase();
let service, env;

const checkout = (name, services, more) =>
  join(
    folder({ [`${name}/compose.yaml`]: { services, ...more }, [`${name}/.env`]: `WHO=${name}` }),
    name,
  );
const rewrite = (cwd, services) =>
  writeFileSync(join(cwd, "compose.yaml"), JSON.stringify({ services }));
const compose = (cwd, line) => cli(["compose", ...line.split(" ")], { cwd, env });
const succeeds = async (cwd, line) => {
  const done = await compose(cwd, line);
  expect(done.code, done.stderr).toBe(0);
  return done;
};
const sh = (script, cwd) => start("sh", ["-c", script], { env, cwd }).done;
const running = async () =>
  (await sh("docker ps --format '{{.Names}}'")).stdout.split("\n").filter(Boolean).sort();
const ports = () => all(service.client.ports(NODE)).catch(() => []);
const claims = async () =>
  (await ports())
    .filter(({ holder }) => holder.kind === "Pod")
    .map(({ hostPort, holder }) => `${hostPort} ${holder.namespace}/${holder.name}`);
const movedTo = ({ stderr }) => Number(/host port .* -> (\d+)/.exec(stderr)?.[1]);

async function listening(port) {
  const server = createServer().listen(port, "0.0.0.0");
  await once(server, "listening");
  onTestFinished(() => void server.close());
}

function startAgent(...args) {
  const agent = startCli(["agent", "--interval", "1", ...args], { env });
  onTestFinished(async () => void (await (agent.child.kill() && agent.exited)));
  return agent;
}

beforeAll(async () => {
  service = await serve();
});

describe.each(["docker", "podman"])("on %s", (engine) => {
  const socket = `unix://${run}/${engine}.sock`;
  beforeEach(async () => {
    env = {
      ...service.env,
      DOCKER_HOST: socket,
      PATH: `${run}/bin:/usr/bin:/bin`,
      XDG_STATE_HOME: folder(),
    };
    await service.client.deleteNode(NODE, { force: true }).catch(() => {});
  });
  afterEach(() =>
    sh(
      "docker ps -aq | xargs -r docker kill; docker ps -aq | xargs -r docker rm -f; docker network prune -f",
    ),
  );

  test("a container that keeps crashing is on the first screen throughout, and is found by its name", async () => {
    startAgent("--containers", socket);
    await sh(
      `docker run -d --name Flaky_1 --restart always -p 8099:80 ${IMAGE} sh -c 'sleep 1; exit 3'`,
    );
    const { page, text, shows } = await signIn(service.url, service.env.PORTLEDGER_TOKEN);
    await shows(/CrashLoop.*8099\/TCP.*docker logs Flaky_1/s);
    // Podman starts it again at once, and so never tells how it ended.
    if (engine === "docker") await shows("exit code 3");
    for (let looks = 0; looks < 8; looks++) {
      await page.reload();
      await shows("attention");
      expect(await text()).toContain("CrashLoop");
      await page.waitForTimeout(700);
    }
    await page.getByRole("searchbox").fill("flaky_1");
    await shows(/8099\/TCP\s+container containers\/Flaky_1/);
  });

  test("the commands of the manual print what it shows", async () => {
    expect((await sh(`docker tag ${IMAGE} docker.io/library/busybox:latest`)).code).toBe(0);
    await follow(stepsOf("docs/local.md", "docker"), manualCheckout(env));
  });

  test.each([[{}], [{ name: "shop" }]])(
    "a second checkout is refused, and then remapped, and both answer (%j)",
    async (more) => {
      const [first, second] = ["first", "second"].map((name) =>
        checkout(name, { web: web(["8080:80"]) }, more),
      );
      await succeeds(first, "up -d");
      expect(await compose(second, "up -d")).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`held by service ${more.name ?? "first"}/web`),
      });
      await succeeds(second, "down");
      expect(await running()).toHaveLength(1);

      const port = movedTo(await succeeds(second, "--remap up -d"));
      await answers(8080, "first");
      await answers(port, "second");
      expect([(await compose(second, "port web 80")).stdout, readdirSync(second)]).toEqual([
        expect.stringContaining(`:${port}`),
        [".env", "compose.yaml"],
      ]);
      expect(movedTo(await succeeds(second, "up -d"))).toBe(port);
      for (const each of [first, second]) await succeeds(each, "down");
      expect([await claims(), await running()]).toEqual([[], []]);
      expect(movedTo(await succeeds(second, "up -d --remap"))).toBe(port);
    },
  );

  test.each([
    ["up -d", 1],
    ["--remap up -d", 10],
  ])("of ten racing `%s`, %i start", async (line, winners) => {
    const folders = times(10, (i) =>
      checkout(
        `job${i}`,
        { web: web(["8081:80"], { network_mode: "bridge" }) },
        i % 2 ? { name: "same" } : {},
      ),
    );
    const done = await Promise.all(folders.map((cwd) => compose(cwd, line)));
    expect(done.map(({ code }) => code).sort(), done.map(({ stderr }) => stderr).join("")).toEqual(
      times(10, (i) => Number(i >= winners)),
    );
    expect([(await running()).length, (await claims()).length]).toEqual([winners, winners]);
    for (const [i, each] of done.entries())
      if (each.code === 0) await answers(movedTo(each) || 8081, `job${i}`);
  });

  test("a failed up leaves no claim without a container, and no container without its claim", async () => {
    const cwd = checkout("shop", {
      web: web(["8082:80"]),
      broken: web(["8083:80"], { command: ["missing"], depends_on: ["web"] }),
    });
    expect((await compose(cwd, "up -d")).code).toBe(1);
    expect(await claims()).toEqual(["8082 shop/web"]);
    rewrite(cwd, {
      web: web(["8084:80"], { image: "localhost/missing:lab", pull_policy: "never" }),
    });
    expect((await compose(cwd, "up -d")).code).toBe(1);
    expect(await claims()).toEqual(["8082 shop/web"]);
    expect(await compose(cwd, "-f nowhere.yaml up")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nowhere.yaml"),
    });
    expect((await compose(cwd, "exec -T web sh -c false")).code).toBe(1);
  });

  test("a range gets the port that was picked, past a listener that no agent has reported", async () => {
    await listening(8090);
    await service.client.admit(NODE, pod("other", [8091]));
    const cwd = checkout("shop", { web: web(["8090-8099:80", "81"]) });
    expect(movedTo(await succeeds(cwd, "up -d"))).toBe(8092);
    await answers(8092, "shop");
    expect(await compose(checkout("fixed", { web: web(["8090:80"]) }), "up -d")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("in use by process"),
    });
  });

  test("only the services that start are claimed, and a port passes to a renamed service", async () => {
    const cwd = checkout("shop", {
      db: web(["8100:80"]),
      web: web(["8101:80"], { depends_on: ["db"] }),
      tool: web(["8102:80"], { profiles: ["tools"] }),
    });
    await succeeds(cwd, "run --rm -e A=1 web true");
    expect(await claims()).toEqual(["8100 shop/db"]);
    await succeeds(cwd, "up -d -t 0 tool");
    expect(await claims()).toEqual(["8100 shop/db", "8102 shop/tool"]);
    rewrite(cwd, { renamed: web(["8100:80"]) });
    await succeeds(cwd, "up -d --remove-orphans");
    expect(await claims()).toEqual(["8100 shop/renamed"]);
  });

  test("the agent names a stray container, keeps it while it will come back, and never takes silence for none", async () => {
    await sh(
      `docker run -d --name stray --restart always -p 8110-8111:80-81 ${IMAGE} sleep 1000; docker run -d --name brief -p 8112:80 ${IMAGE} sleep 1000`,
    );
    const cwd = checkout("shop", { web: web(["8111:80"]) });
    expect(await cli(["check", "--host", "."], { cwd, env })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("in use by container stray"),
    });
    await sh("docker stop -t 0 stray brief");
    const agent = (url) => cli(["agent", "--once", "--containers", url], { env });
    expect([(await agent(socket)).code, (await agent(`unix://${run}/missing.sock`)).code]).toEqual([
      0, 2,
    ]);
    expect(await claims()).toEqual(["8110 containers/stray", "8111 containers/stray"]);
    expect((await cli(["who", "8110", "--node", NODE], { env })).stdout).toContain(
      "containers/stray",
    );
    expect(await compose(cwd, "up -d")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("held by container containers/stray"),
    });
  });

  test.each([[true], [false]])(
    "a stack that runs already is adopted, and is free at once after down (agent with containers: %s)",
    async (sees) => {
      const cwd = checkout("shop", { web: web(["8120:80", "81"]) });
      await sh("docker-compose up -d", cwd);
      startAgent(...(sees ? ["--containers", socket] : []));
      await eventually(async () =>
        expect((await ports()).map(({ hostPort }) => hostPort)).toContain(8120),
      );
      expect((await cli(["check", "--host", "--strict", "."], { cwd, env })).stdout).toBe(
        "1 pod checked: all fit\n",
      );
      await succeeds(cwd, "up -d");
      const states = async () =>
        (await all(service.client.pods(NODE, { live: true }))).map(
          ({ status }) => `${status.source} ${status.state}`,
        );
      await eventually(
        async () => expect(await states()).toEqual([`compose ${sees ? "Running" : "Granted"}`]),
        40_000,
      );
      await succeeds(cwd, "down");
      await succeeds(checkout("next", { web: web(["8120:80"]) }), "up -d");
    },
  );

  test("a claim whose containers are gone blocks nobody, and a stopped one's does", async () => {
    const [first, second] = ["first", "second"].map((name) =>
      checkout(name, { web: web(["8140:80"]) }),
    );
    await succeeds(first, "up -d");
    await succeeds(first, "stop");
    expect((await compose(second, "up -d")).code).toBe(1);
    await sh("docker-compose down", first);
    await succeeds(second, "up -d");
    await sh("docker rm -f second-web-1");
    expect((await cli(["who", "8140"], { env })).stdout).toContain("Nobody");
    await succeeds(first, "create");
    expect([(await compose(second, "up -d")).code, await claims()]).toEqual([
      1,
      ["8140 first/web"],
    ]);
  });

  test("nor does that of an up which was killed", async () => {
    const waits = { condition: "service_completed_successfully" };
    const cwd = checkout("slow", {
      wait: web([]),
      web: web(["8141:80"], { depends_on: { wait: waits } }),
    });
    const up = start("setsid", [process.execPath, CLI, "compose", "up", "-d"], { cwd, env });
    await eventually(async () => expect(await running()).toHaveLength(1));
    const next = checkout("next", { web: web(["8141:80"]) });
    expect((await compose(next, "up -d")).code).toBe(1);
    process.kill(-up.child.pid, "SIGKILL");
    await up.done;
    await succeeds(next, "up -d");
  });

  test("a stack comes back on its moved port after the agent has stopped", async () => {
    await listening(8150);
    const cwd = checkout("shop", { web: web(["8150:80"]) });
    const port = movedTo(await succeeds(cwd, "--remap up -d"));
    await cli(["agent", "--once", "--containers", socket], { env });
    await succeeds(cwd, "down");
    expect(await claims()).toEqual([]);
    expect(movedTo(await succeeds(cwd, "--remap up -d"))).toBe(port);
  });

  test("scale, create and run --publish are claimed, and a partial up moves nothing back", async () => {
    await Promise.all([8160, 8163].map(listening));
    const cwd = checkout("shop", {
      web: web(["8160:80"]),
      db: web(["8161:80"]),
      pool: web(["8170-8179:80"]),
    });
    const port = movedTo(await succeeds(cwd, "create --remap web"));
    await succeeds(cwd, "up -d db");
    // Podman 4.3 takes no range for one container port, so it has no way to run two.
    if (engine === "podman")
      expect((await sh("docker-compose -p plain create pool", cwd)).stderr).toContain(
        'parsing "8170-8179"',
      );
    await succeeds(cwd, `scale web=1 pool=${engine === "podman" ? 1 : 2}`);
    await answers(port, "shop");
    expect(await claims()).toEqual(["8161 shop/db", "8170 shop/pool", `${port} shop/web`]);
    expect(await compose(cwd, "run --rm -p 8163:80 db true")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("8163/TCP is in use"),
    });
    await answers(movedTo(await succeeds(cwd, "--remap run -d -p 8163:80 db")), "shop");
  });

  test("a port that was taken while its service was stopped is refused, or moves", async () => {
    const cwd = checkout("shop", { web: web(["8180:80"]) });
    await succeeds(cwd, "up -d");
    await succeeds(cwd, "stop");
    await listening(8180);
    expect((await compose(cwd, "up -d")).stderr).toContain("in use by process");
    await answers(movedTo(await succeeds(cwd, "--remap up -d")), "shop");
  });

  test("check --host blames the stack that does not run, and who names a container", async () => {
    const stack = { services: { web: web(["8190:80"]) } };
    const root = folder({ "a/compose.yaml": stack, "z/compose.yaml": stack });
    await sh("docker-compose up -d", join(root, "z"));
    expect((await cli(["check", "--host", "."], { cwd: root, env })).stdout).toMatch(
      /wanted by .* a\/web.*\n.*held by .* z\/web/,
    );
    expect((await cli(["who", "8190"], { env })).stdout).toMatch(
      new RegExp(`container +z-web-1 .*${root}/z`),
    );
  });

  test("this machine's sockets do not count against an engine elsewhere", async () => {
    const relay = createServer((near) =>
      pipeline(near, connect(`${run}/${engine}.sock`), near, () => {}),
    ).listen(0, "127.0.0.1");
    await once(relay, "listening");
    onTestFinished(() => void relay.close());
    env = { ...env, DOCKER_HOST: undefined, DOCKER_CONFIG: folder() };
    await sh(
      `docker context create far --docker host=tcp://127.0.0.1:${relay.address().port} && docker context use far`,
    );
    await listening(8195);
    await succeeds(checkout("shop", { web: web(["8195:80"]) }), "create");
  });

  if (engine === "podman")
    test("the gate writes pods that Podman can play side by side", async () => {
      const container = (hostPort) => ({
        image: IMAGE,
        imagePullPolicy: "Never",
        command: ["sleep", "1000"],
        ports: [
          { containerPort: 80, hostPort },
          { name: "admin", containerPort: 7000 },
        ],
      });
      const manifests = folder(
        Object.fromEntries(
          ["a", "b"].map((namespace, i) => [
            `${namespace}.json`,
            pod("web", [], { metadata: { namespace }, container: container(8130 + i) }),
          ]),
        ),
      );
      const out = folder();
      const round = () =>
        cli(["agent", "--once", "--containers", socket, "--manifests", manifests, "--out", out], {
          env,
        });
      await round();
      onTestFinished(() => sh(`podman --url ${socket} pod rm -af -t 0`));
      for (const file of readdirSync(out))
        expect(await sh(`podman --url ${socket} kube play ${join(out, file)}`)).toMatchObject({
          code: 0,
        });
      expect((await round()).stderr).not.toContain("wrote");
      expect(
        (await all(service.client.pods(NODE))).map(
          ({ metadata, status }) => `${metadata.namespace}/${metadata.name} ${status.state}`,
        ),
      ).toEqual(["a/web Running", "b/web Running"]);
    });
});
