import { expect, test } from "vitest";
import { list, pod, times, workload } from "../support/pods";
import { cli, folder } from "../support/processes";

const POD = `kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: web
      image: web
      ports:
        - containerPort: 80
          hostPort: 80
`;
const compose = (...ports) =>
  `services:\n  app:\n    image: app\n    ports:\n${ports.map((port) => `      - "${port}"\n`).join("")}`;
const check = (files, args, options) => cli(["check", ...args], { cwd: folder(files), ...options });

async function claims(files, args, options) {
  const { stdout } = await check(files, ["-o", "json", ...args], options);
  return JSON.parse(stdout).results.flatMap(({ namespace, ports }) =>
    ports.map(({ hostPort }) => `${namespace} ${hostPort}`),
  );
}

test("a clash is shown with both files and lines, and a free port", async () => {
  const files = {
    "deploy/web.yaml": `# first\n---\n${POD}`,
    "compose.yaml": `name: shop\n${compose("81:81", "80:80")}`,
  };
  expect(await check(files, ["deploy", "compose.yaml"])).toEqual({
    code: 1,
    stderr: "",
    stdout: `compose.yaml:7: error: host port 80/TCP is taken
    wanted by Service shop/app at compose.yaml:7
    held by   Pod default/web at deploy/web.yaml:11
    82 is free
2 pods checked: 1 refused
`,
  });
});

test("a line is found through an anchor", async () => {
  const file =
    'x-base: &base\n  ports:\n    - "80:80"\nservices:\n  a: {<<: *base}\n  b: {<<: [*base]}';
  expect((await check({ "c.yaml": file }, ["c.yaml"])).stdout).toMatch(
    /c\/b at c.yaml:3\n.*c\/a at c.yaml:3/,
  );
});

test("-o github annotates clashes and bad input, with names escaped", async () => {
  const clash = await check({ "a,b.yaml": compose("80:80"), "web.yaml": POD }, [
    "-o",
    "github",
    "web.yaml",
    "a,b.yaml",
  ]);
  expect(clash.stdout).toMatch(
    /^::error file=a%2Cb.yaml,line=5::host port 80\/TCP is taken%0Awanted by/,
  );
  const bad = await check({ "web.yaml": POD.replace("hostPort", "hostport") }, [
    "-o",
    "github",
    ".",
  ]);
  expect([bad.code, bad.stdout]).toEqual([
    2,
    expect.stringMatching(/^::error file=web.yaml,line=9::.*hostport/),
  ]);
});

test.each([
  ["fits", POD, [], 0],
  ["only warns", POD.replace("hostPort: 80", 'hostPort: "80"'), [], 0],
  ["warns under --strict", POD.replace("hostPort: 80", 'hostPort: "80"'), ["--strict"], 1],
  [
    "has as many nodes as replicas",
    JSON.stringify(workload("StatefulSet", "db", [80], { replicas: 3 })),
    ["--nodes", "3"],
    0,
  ],
  [
    "has one node too few",
    JSON.stringify(workload("StatefulSet", "db", [80], { replicas: 3 })),
    ["--nodes", "2"],
    1,
  ],
  ["has no workload", "kind: Service", [], 2],
  ["is empty", "", ["-"], 2],
  ["is allowed to be empty", "", ["--allow-empty"], 0],
  ["is missing", "", ["nowhere.yaml"], 2],
  ["has an unknown flag", POD, ["--fast"], 2],
])("input that %s", async (_, input, args, code) => {
  expect((await check({}, args, { input })).code).toBe(code);
});

test("files past the limits of one request are taken", async () => {
  const padding = { container: { args: ["x".repeat(800)] } };
  const input = JSON.stringify(list(...times(6000, (i) => pod(`p${i}`, [1000 + i], padding))));
  expect((await check({}, [], { input })).stdout).toBe("6000 pods checked: all fit\n");
});

test("variables come from the environment, then from .env", async () => {
  const files = {
    "shop/compose.yaml": compose("$A:1", "$B:2", "$C:3"),
    "shop/.env": '\uFEFFA=1001\r\nexport B="1002" # note\nC=2$A',
  };
  expect(await claims(files, ["shop"], { env: { B: "2002" } })).toEqual([
    "shop 1001",
    "shop 2002",
    "shop 21001",
  ]);
});

test.each([
  ['ports: ["81:81", "80:80"]', ["p 80", "p 81"]],
  ['ports: !override ["81:81"]', ["p 81"]],
  ["ports: !reset []", []],
])("an override file with %s", async (line, expected) => {
  const files = {
    "p/compose.yaml": compose("80:80"),
    "p/compose.override.yaml": `services:\n  app:\n    ${line}`,
  };
  expect([await claims(files, ["p"]), await claims(files, ["p/compose.yaml"])]).toEqual([
    expected,
    expected,
  ]);
});

test("every other Compose file is a project of its own", async () => {
  const files = {
    "a/app/docker-compose.yml": compose("1:1"),
    "b/app/compose.yaml": compose("2:2"),
    "b/Media_Stack.yml": compose("3:3"),
  };
  expect(await claims(files, [".", "b"])).toEqual(["app 1", "media-stack 3", "app-2 2"]);
});

test("a folder may hold other YAML and JSON, but no broken manifest", async () => {
  const files = {
    "web.yaml": POD,
    "values.yaml": "service: {port: 80}",
    "tsconfig.json": "{ // comment\n[",
    ".git/x.yaml": POD,
  };
  expect((await check(files, ["."])).code).toBe(0);
  expect(await check({ ...files, "half.yaml": "kind: Pod\nspec: [" }, ["."])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("half.yaml:2"),
  });
});

test("users' text cannot steer the terminal", async () => {
  const { stdout, stderr } = await check({ "\u001b[2J.yaml": POD, "b.yaml": compose("80:80") }, [
    ".",
  ]);
  expect(stdout).toContain("\\u001b[2J.yaml");
  expect(stdout + stderr).not.toContain("\u001b");
});

test.each([
  ["a wrong field", "kind: Pod\nmetadata: {name: a}\nspec: {containers: 3}", "error", ",line=3"],
  ["broken YAML", "kind: Pod\n\tspec: {", "error", ",line=2"],
  [
    "an alias bomb",
    `a: &a [${"x,".repeat(999)}x]\nb: &b [${"*a,".repeat(999)}*a]\nc: [${"*b,".repeat(99)}*b]`,
    "error",
    "",
  ],
  ["a kind that is not read", "---\nkind: Thing\nhostPort: 1", "warning", ",line=2"],
])("-o github gives the place of %s, whatever the file is called", async (_, text, level, line) => {
  const cwd = folder({ "bad.rendered": text });
  const { stdout } = await cli(["check", "-o", "github", "--allow-empty", "bad.rendered"], { cwd });
  expect(stdout).toContain(`::${level} file=bad.rendered${line}::`);
});
