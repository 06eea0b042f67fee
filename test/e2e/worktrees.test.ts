// A developer with real git worktrees, on a real Docker and Podman, from a cold start.

import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { digest } from "../../src/core/digest";
import { CLI, folder, shell } from "../support/processes";
import { answers, IMAGE, useEngines, web } from "./engines";

const run = useEngines();
const bin = folder();
symlinkSync(CLI, join(bin, "portledger"));
symlinkSync(process.execPath, join(bin, "node"));
let env;

const attempt = (cwd, script) => shell(script, { cwd, env });
async function sh(cwd, script) {
  const done = await attempt(cwd, script);
  expect(done.code, `${script}: ${done.stderr}`).toBe(0);
  return done.stdout.trim();
}
const variables = async (cwd) => JSON.parse(await sh(cwd, "portledger env -o json"));

/** Returns the main checkout, and then the linked ones. */
async function repository(files, ...branches) {
  const root = folder(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`shop/${name}`, text])),
  );
  const main = join(root, "shop");
  await sh(
    main,
    "git init -qb main && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm first",
  );
  for (const branch of branches) await sh(main, `git worktree add -q ../${branch}`);
  return [main, ...branches.map((branch) => join(root, branch))];
}

const db = (more) => web(["5432:80"], { volumes: ["data:/data"], ...more });
const SHOP = { "compose.yaml": { name: "shop", services: { db: db() }, volumes: { data: {} } } };
const write = (cwd, text) =>
  sh(cwd, `portledger compose exec -T db sh -c 'echo ${text} >/data/mark'`);
const read = async (cwd) =>
  (await attempt(cwd, "portledger compose exec -T db cat /data/mark")).stdout.trim();

describe.each(["docker", "podman"])("on %s", (engine) => {
  beforeEach(() => {
    env = {
      DOCKER_HOST: `unix://${run}/${engine}.sock`,
      PATH: `${bin}:${run}/bin:/usr/bin:/bin`,
      XDG_STATE_HOME: folder(),
    };
  });
  afterEach(() =>
    attempt(
      bin,
      "docker ps -aq | xargs -r docker kill; docker ps -aq | xargs -r docker rm -f; docker network prune -f; docker volume ls -q | xargs -r docker volume rm",
    ),
  );

  test("a worktree never reaches main's containers, volumes or ports, in whatever order they come", async () => {
    const [main, early, never] = await repository(SHOP, "early", "never");
    await sh(early, "WHO=early portledger compose --remap up -d");
    await sh(main, "WHO=main portledger compose --remap up -d");
    await answers(5432, "main");
    await write(main, "precious");
    expect([await read(early), await read(never)]).toEqual(["", ""]);
    await sh(never, "portledger compose stop && portledger compose down -v");
    expect(await sh(main, "docker-compose ps --format '{{.Name}}'")).toBe("shop-db-1");

    await sh(main, "portledger compose down");
    await sh(early, "portledger compose down -v && portledger compose up -d");
    expect(await read(early)).toBe("");
    await sh(early, "portledger compose down -v");
    await sh(main, "portledger compose up -d");
    expect(await read(main)).toBe("precious");
    expect(await sh(never, "portledger compose -p shop exec -T db cat /data/mark")).toBe(
      "precious",
    );
  });

  test("a worktree picks none of main's ports, even if a long run of them is in the pool", async () => {
    const services = { db: db(), media: web(["20000-20039:20000-20039"]) };
    const files = { "compose.yaml": { ...SHOP["compose.yaml"], services } };
    const [, other] = await repository(files, "other");
    const ports = Object.entries(await variables(other))
      .filter(([name]) => name.startsWith("PORTLEDGER_PORT_"))
      .map(([, port]) => Number(port));
    expect(Math.min(...ports)).toBe(20040);
  });

  test("main goes back to its own port once that is free", async () => {
    const [main] = await repository(SHOP);
    await sh(
      main,
      `docker run -d --name stray -p 5432:80 ${IMAGE} sleep 1000; portledger compose --remap up -d`,
    );
    await sh(
      main,
      "docker kill stray; portledger compose down; WHO=main portledger compose --remap up -d",
    );
    await answers(5432, "main");
  });

  test("of unrelated folders with one name, the first keeps it while it exists", async () => {
    const [first, second, third] = [1, 2, 3].map(() => folder(SHOP));
    await sh(first, "portledger compose up -d");
    await write(first, "precious");
    await sh(first, "portledger compose down");
    await sh(second, "portledger compose up -d");
    expect(await read(second)).toBe("");
    await sh(second, "portledger compose down -v");
    rmSync(first, { recursive: true });
    await sh(third, "portledger compose up -d");
    expect([await read(third), (await variables(second)).COMPOSE_PROJECT_NAME]).toEqual([
      "precious",
      expect.stringMatching(/^shop-/),
    ]);
  });

  test("fixed names are kept apart, also under a profile, and external ones are shared", async () => {
    const [main, other] = await repository(
      {
        "compose.yaml": {
          services: {
            db: db({
              container_name: "the-db",
              networks: ["back"],
              volumes: ["data:/data", "common:/common"],
            }),
            tool: web([], { profiles: ["tools"], volumes: ["cache:/cache"], networks: ["back"] }),
          },
          networks: { back: { name: "back" } },
          volumes: {
            data: { name: "pgdata" },
            cache: { name: "cache" },
            common: { external: true },
          },
        },
      },
      "other",
    );
    await sh(main, "docker volume create common");
    await sh(
      other,
      'portledger compose --remap up -d && eval "$(portledger env)" && docker-compose up -d tool',
    );
    await sh(main, "portledger compose up -d db tool");
    const names = async (kind) =>
      (await sh(main, `docker ${kind} --format '{{.Name${kind === "ps" ? "s" : ""}}}'`))
        .replace(/-[\da-f]{6}\b/g, "-X")
        .split("\n")
        .sort();
    expect(await names("ps")).toEqual(["other-tool-1", "shop-tool-1", "the-db", "the-db-X"]);
    expect(await names("volume ls")).toEqual(["cache", "cache-X", "common", "pgdata", "pgdata-X"]);
    expect(await names("network ls")).toEqual(expect.arrayContaining(["back", "back-X"]));
    await sh(other, "portledger compose --profile tools down -v");
    expect(await names("volume ls")).toEqual(["cache", "common", "pgdata"]);
  });

  test("code knows its ports, and plain Compose acts on this checkout", async () => {
    const [main, other] = await repository(
      {
        ".env":
          "DB_PORT=6000\nCACHE_URL=redis://:hunter2@localhost:6379/0\nSITE=http://localhost:${WEB_PORT:-8080}\nFAR=http://example.com:6379\n",
        "compose.yaml": {
          name: "shop",
          services: {
            web: web(["${WEB_PORT:-8080}:80"], {
              environment: {
                WHO: "${SITE} db:${DB_PORT}",
                OLD: "http://host.docker.internal:6379",
              },
            }),
            db: web(["${DB_PORT}:6000"]),
            cache: web(["127.0.0.1:6379:80"]),
          },
        },
      },
      "other",
    );
    await sh(main, "portledger compose up -d");
    const { stderr } = await attempt(other, "portledger compose --remap up -d");
    expect(stderr).toMatch(
      /warning: CACHE_URL in .*\.env still points.*warning: OLD of service web still points/s,
    );
    expect(stderr).not.toContain("hunter2");
    const own = await variables(other);
    expect(own).toMatchObject({
      WEB_PORT: own.PORTLEDGER_PORT_WEB_80,
      DB_PORT: own.PORTLEDGER_PORT_DB,
      SITE: `http://localhost:${own.WEB_PORT}`,
      CACHE_URL: `redis://:hunter2@localhost:${own.PORTLEDGER_PORT_CACHE}/0`,
    });
    expect(own).not.toHaveProperty("FAR");
    await answers(own.WEB_PORT, `${own.SITE} db:6000`);
    expect(await sh(other, "portledger run printenv CACHE_URL")).toBe(own.CACHE_URL);

    // By their configuration's hash, since on Podman 4.3 every `up` makes the containers again.
    const ps = `ps --format '{{.Name}} {{.Label "com.docker.compose.config-hash"}}'`;
    const containers = await sh(other, `portledger compose ${ps}`);
    expect(containers).toMatch(/^(shop-other-\S+ [\da-f]{64}\n?){3}$/);
    for (const compose of ["docker-compose", "portledger compose"])
      expect(await sh(other, `eval "$(portledger env)"; ${compose} up -d; ${compose} ${ps}`)).toBe(
        containers,
      );
    // The shell still has the worktree's variables when it comes to main.
    const moved = `eval "$(portledger env)"; cd ${main}; portledger compose port web 80; eval "$(portledger env)"; echo "$COMPOSE_PROJECT_NAME [$CACHE_URL]"`;
    expect(await sh(other, moved)).toMatch(/:8080\nshop \[\]$/);
    expect(await sh(other, "git status --short")).toBe("");
  });

  test("a worktree that was never up has ports of its own all the same", async () => {
    const [, other] = await repository({ ...SHOP, ".env": "URL=postgres://localhost/db" }, "other");
    const { URL, PORTLEDGER_PORT_DB: port } = await variables(other);
    expect(URL).toBe(`postgres://localhost:${port}/db`);
    await sh(other, "WHO=other portledger compose up -d");
    await answers(port, "other");
    const services = { db: db(), added: web(["7000:80"]) };
    writeFileSync(
      join(other, "compose.yaml"),
      JSON.stringify({ ...SHOP["compose.yaml"], services }),
    );
    await sh(other, 'eval "$(portledger env)"; WHO=other docker-compose up -d');
    const later = await variables(other);
    expect([later.PORTLEDGER_PORT_DB, later.PORTLEDGER_PORT_ADDED]).toEqual([
      port,
      expect.stringMatching(/^2\d{4}$/),
    ]);
    await answers(later.PORTLEDGER_PORT_ADDED, "other");
  });

  test("a project in a subfolder is found from anywhere in its checkout, even a new one", async () => {
    const [main, other, fresh] = await repository(
      {
        "infra/compose.yaml": SHOP["compose.yaml"],
        ".env": "URL=postgres://localhost:5432/all\n",
        "apps/web/.env.local": "URL=postgres://localhost:5432/web\n",
        "apps/odd/.env": "this is: no 'env file\n",
      },
      "other",
      "fresh",
    );
    await sh(main, `portledger compose -f ${main}/infra/compose.yaml up -d`);
    const { stderr } = await attempt(join(other, "infra"), "portledger compose --remap up -d");
    expect(stderr).toContain(`URL in ${other}/.env still points`);
    for (const root of [other, fresh]) {
      const { URL, PORTLEDGER_PORT_DB: port, COMPOSE_FILE } = await variables(root);
      expect([URL, port]).toEqual([
        `postgres://localhost:${port}/all`,
        expect.stringMatching(/^2/),
      ]);
      expect(COMPOSE_FILE).toContain(`${root}/infra/compose.yaml`);
      expect(await sh(join(root, "apps/web"), "portledger run printenv URL")).toBe(
        `postgres://localhost:${port}/web`,
      );
      expect(await attempt(join(root, "apps/odd"), "portledger run printenv URL")).toMatchObject({
        stdout: `${URL}\n`,
        stderr: expect.stringMatching(/warning: .*odd\/\.env.*no address in that file/),
      });
    }
  });

  test("a .env that names the files is still read once a port has moved", async () => {
    const cwd = folder({
      ".env":
        "COMPOSE_FILE=docker/compose.yaml\nCOMPOSE_PROJECT_NAME=named\nSECRET=right\nOWN=8201\n",
      "docker/compose.yaml": {
        services: {
          web: web(["8210-8219:80", "${OWN:-8200}:80"], {
            environment: { WHO: "${SECRET:-default}" },
          }),
        },
      },
    });
    await sh(cwd, "portledger compose up -d");
    await answers(8201, "right");
    expect(
      await sh(
        cwd,
        `eval "$(portledger env)"; cd /; docker-compose up -d; docker ps --format '{{.Names}}'`,
      ),
    ).toBe("named-web-1");
    await answers(8201, "right");
  });

  test("a stack from before keeps its volumes, and shared ones are not removed", async () => {
    const [main, shared, renamed] = await repository(SHOP, "shared", "renamed");
    const earlier = join(
      env.XDG_STATE_HOME,
      "portledger/compose",
      digest(JSON.stringify([renamed, "shop"])),
    );
    mkdirSync(earlier, { recursive: true });
    writeFileSync(
      join(earlier, "state.json"),
      JSON.stringify({ alias: "shop-a811df", ports: { "db p5432-80": 20050 } }),
    );
    await sh(renamed, "docker-compose -p shop-a811df run --rm db sh -c 'echo own >/data/mark'");
    await sh(
      shared,
      "docker-compose up -d && docker-compose exec -T db sh -c 'echo ours >/data/mark'",
    );

    await sh(renamed, "WHO=renamed portledger compose --remap up -d");
    await answers(20050, "renamed");
    expect([await read(renamed), await read(shared)]).toEqual(["own", "ours"]);
    expect(await attempt(main, "portledger compose up -d")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(shared),
    });
    expect(await attempt(shared, "portledger compose down -v")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`shares its volumes with the checkout in ${main}`),
    });
    await sh(
      shared,
      "portledger compose down && portledger prune --volumes . && portledger compose --remap up -d",
    );
    await sh(main, "portledger compose up -d");
    expect([await read(main), await read(shared)]).toEqual(["ours", ""]);
  });

  test("ls lists the checkouts, and prune removes only what it is asked to", async () => {
    const [main, gone, moved] = await repository(SHOP, "gone", "moved");
    for (const cwd of [main, gone, moved]) await sh(cwd, "portledger compose --remap up -d");
    await write(moved, "kept");
    await sh(main, "portledger compose stop; git worktree remove ../gone");
    expect(await sh(main, "portledger ls")).toMatch(
      /gone +- +compose shop-gone-\w+ +db=\d+ +folder gone\n.*moved +moved .* running\n.*shop +main +compose shop +db=5432 +stopped$/,
    );
    const counts = () => sh(main, "echo $(docker ps -aq | wc -l) $(docker volume ls -q | wc -l)");
    expect(await sh(main, "portledger prune")).toContain("still has 1 container and 1 volume");
    expect([await sh(main, "portledger ls"), await counts()]).toEqual([
      expect.not.stringContaining("gone"),
      "3 3",
    ]);
    await sh(
      main,
      "git worktree move ../moved ../there; portledger prune --volumes --dry-run; portledger prune --containers",
    );
    expect(await counts()).toBe("2 3");
    await sh(main, "portledger prune --volumes");
    expect([await counts(), await read(join(main, "../there"))]).toEqual(["2 2", "kept"]);
  });
});
