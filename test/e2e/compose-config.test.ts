// Generated projects, read by `portledger check` and by Compose itself.
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { cli, folder, start } from "../support/processes";

const oneOf = fc.constantFrom;
const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: "", freq });
const variable = (text) => `\${${text}}`;
const number = fc.integer({ min: 3000, max: 3030 });
const port = fc.oneof(
  number.map((n) => `${n}:${n}`),
  number.map((n) => `"${n}:${n}/udp"#note`),
  number.map((n) => `{target: ${n},\tpublished: "${n}"}`),
  number.map((n) => `127.0.0.1:${n + 100}:80`),
  number.map((n) => `${n + 200}-${n + 202}:${n + 200}-${n + 202}`),
  number.map((n) => `!reset ${n}:${n}`),
  oneOf("80", `"${variable("A:-4001")}:81"`, `"5${variable("B:+1")}${variable("C-00")}:82"`),
);

const service = (bases) =>
  fc
    .tuple(
      maybe(
        fc
          .tuple(oneOf("", "", " !override"), fc.array(port, { minLength: 1, maxLength: 3 }))
          .map(
            ([tag, ports]) =>
              `    ports:${tag}\n${ports.map((each) => `      - ${each}\n`).join("")}`,
          ),
        5,
      ),
      oneOf(
        "",
        "",
        "",
        "    profiles: [dev]\n",
        `    profiles: [\n      "${variable("P:-")}",\n    ]\n`,
      ),
      oneOf("", "", ...bases.map((base) => `    extends: ${base}\n`)),
    )
    .map((lines) => `    image: x\n${lines.join("")}`);
const services = (names, bases = []) =>
  fc
    .tuple(...names.map((_, at) => service([...bases, ...names.slice(0, at)])))
    .map((bodies) => `services:\n${bodies.map((body, at) => `  ${names[at]}:\n${body}`).join("")}`);
const envFile = fc
  .array(
    oneOf(
      "A=4002",
      "A='4003' # note",
      'export A = "4004"',
      "A: 4005 # note",
      "B='$X'",
      "B=$X",
      "B=",
      "X=1",
      "C=1$X",
      `C="2${variable("X:-3")}"`,
      "C",
      "P=dev",
      "COMPOSE_PROFILES=dev,other",
      "COMPOSE_PROJECT_NAME=from-env",
      'M="a\nA=1\\"\n"',
    ),
    { maxLength: 6 },
  )
  .map((lines) => lines.join("\n"));

const project = fc.record({
  "shop/compose.yaml": fc
    .tuple(
      maybe(oneOf("name: named\n")),
      maybe(
        oneOf(
          "include: [sub/compose.yaml]\n",
          "include:\n  - {path: [sub/compose.yaml, lib/more.yml], env_file: lib/vars}\n",
        ),
      ),
      services(["web", "api"], ["{file: lib/base.yml, service: base}"]),
      maybe(services(["api"]).map((text) => `---\n${text}`)),
    )
    .map((parts) => parts.join("")),
  "shop/compose.override.yaml": fc.oneof(
    services(["web", "extra"]),
    oneOf("services: {api: !reset null}\n", "services: {}\n"),
  ),
  "shop/lib/base.yml": services(["root", "base"], ["{file: deep.yml, service: deep}"]),
  "shop/lib/deep.yml": services(["deep"]),
  "shop/lib/more.yml": services(["mail"]),
  "shop/sub/compose.yaml": services(["mail", "queue"]),
  "shop/.env": envFile,
  "shop/sub/.env": envFile,
  "shop/lib/vars": envFile,
});

test("150 projects have the name and the ports that Compose gives them", async () => {
  let compared = 0;
  for (const [index, files] of fc
    .sample(project, { numRuns: 150, seed: Number(process.env.SEED ?? 14) })
    .entries()) {
    const cwd = join(folder(files), "shop");
    const profile = index % 4 === 0 ? ["--profile", "dev"] : [];
    // Where it is not included, it is a project of its own.
    const exclude = files["shop/compose.yaml"].includes("include") ? [] : ["--exclude", "sub"];
    const [theirs, ours] = await Promise.all([
      start(
        join(process.env.LAB_HOME, "engines/env/bin/docker-compose"),
        [...profile, "config", "--format", "json"],
        { cwd },
      ).done,
      cli(["check", "-o", "json", ...profile, ...exclude, "."], { cwd }),
    ]);
    if (theirs.code !== 0) continue;
    const context = `${Object.entries(files)
      .map((file) => file.join("\n"))
      .join("\n\n")}\n${profile}${ours.stderr}`;
    const { name, services } = JSON.parse(theirs.stdout);
    const expected = Object.entries(services).flatMap(([service, { ports = [] }]) =>
      ports.flatMap(({ published, protocol, host_ip = "0.0.0.0" }) =>
        published ? `${name}/${service} ${host_ip}:${published}/${protocol}` : [],
      ),
    );
    const read = JSON.parse(ours.stdout).results?.flatMap(({ namespace, name, ports }) =>
      ports.flatMap(({ hostIP, hostPort, count, protocol }) =>
        Array.from(
          { length: count },
          (_, at) => `${namespace}/${name} ${hostIP}:${hostPort + at}/${protocol.toLowerCase()}`,
        ),
      ),
    );
    expect(read && [...new Set(read)].sort(), context).toEqual([...new Set(expected)].sort());
    compared++;
  }
  expect(compared).toBeGreaterThan(120);
});
