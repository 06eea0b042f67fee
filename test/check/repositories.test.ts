// `check` on folders as they really are.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { casesOf, check, compose, decide, expectCase } from "../support/check";
import { list, node, pod, running, workload } from "../support/pods";

const service = (name, nodePort, protocol) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { type: "NodePort", ports: [{ port: 80, nodePort, protocol }] },
});

const needsTool = ({ files }) =>
  Object.keys(files).some((path) => path.endsWith("kustomization.yaml"));

test.each([
  ...casesOf("check-cases"),
  ...casesOf("gitops-cases").filter((each) => !needsTool(each)),
])("$kind", (each) => expectCase(each));

test("a repository has the projects that Compose would run, and its strays stop nothing", async () => {
  const files = {
    "compose.yaml": compose(1, "name: root\ninclude: [mail/compose.yaml]\n").replace(
      "app:",
      "web:",
    ),
    "compose.prod.yaml": compose(1),
    "compose.broken.yaml": "services: [",
    "mail/compose.yaml": compose("$ONLY_FROM_ABOVE"),
    ".env": "ONLY_FROM_ABOVE=2",
    "examples/De.mo/docker-compose.yml": compose(3),
    "examples/old/compose.yaml": compose(3),
    "roles/tasks/compose.yml": "- name: start\n  shell: up",
    "settings.json": { Services: { a: { url: "b" } }, Kind: "x" },
    "values.yaml": "kind: DaemonSet\nreplicas: .inf",
    "stack.yaml": "Resources: {a: !Ref b}",
  };
  expect(await decide(files, "--strict --exclude old .")).toMatchObject({
    code: 0,
    claims: ["root 2", "root 1", "demo 3"],
    stderr: expect.stringMatching(/^note: .*compose.broken.yaml, compose.prod.yaml;/),
  });
  expect((await decide(files, "-p mine --exclude examples/** .")).claims).toEqual([
    "mine 2",
    "mine 1",
  ]);
});

test.each([
  [
    { "chart/Chart.yaml": "name: a", "chart/templates/a.yaml": "kind: Pod\n{{- if .x }}" },
    "helm template chart",
  ],
  [{ "a.yaml": "kind: Pod\nmetadata:\n  name: {{ name }}\nspec: {}" }, "is a template"],
  [{ "a.json": pod("a", [], { metadata: { namespace: "$STAGE" } }) }, "is a template"],
  [{ "roles/a/templates/compose.yml.j2": compose("{{ port }}") }, "is a template"],
  [{ "c.json": { ...service("s", 30080), apiVersion: "a.io/v1", kind: "Search" } }, "nodePort"],
  [{ "web.container": "[Container]\nPublishPort=${PORT}:80" }, "only systemd knows"],
  [{ "web.container.j2": "[Container]\nPublishPort={{ port }}:80" }, "is a template"],
  [{ "a.kube": "[Kube]\nYaml=/etc/nowhere/a.yaml" }, "is not here"],
  [{ "talos.yaml": "cluster: {inlineManifests: [{contents: 'hostPort: 80'}]}" }, "has a hostPort"],
  [
    {
      "ks.json": {
        apiVersion: "kustomize.toolkit.fluxcd.io/v1",
        kind: "Kustomization",
        spec: { patches: [{ patch: "- {op: add, path: /spec/ports/0/nodePort, value: 30080}" }] },
      },
    },
    "flux build",
  ],
  [{ "helmfile.yaml": "releases: []" }, "helmfile -f helmfile.yaml template"],
  [{ "app/compose.yaml": compose("${PORT:?}") }, "lacks a variable"],
  [{ "app/compose.yaml": compose("1:${PORT}").replace(":80", "") }, "lacks a variable"],
  [{ "compose.yaml": `${compose(1)}  b: {image: b, profiles: [x]}` }, "--profile x"],
  [{ "compose.yaml": compose(1), "compose.ci.yaml": compose(1) }, "1 unused Compose file"],
  [{ "pods/web": JSON.stringify(pod("web", [80]), null, 2) }, "another extension"],
  [
    { "a.json": { apiVersion: "argoproj.io/v1alpha1", kind: "Application", metadata: {} } },
    "1 Argo Application",
  ],
  [
    {
      "ks.json": {
        apiVersion: "kustomize.toolkit.fluxcd.io/v1",
        kind: "Kustomization",
        spec: { path: "./in/another/repository" },
      },
    },
    "1 Flux Kustomization",
  ],
  [
    { "o/kustomization.yaml": "resources: [../b]", "o/a.json": pod("ok", [80]) },
    "kustomize build o",
  ],
  [{ "compose.yaml": "include: [oci://example/a]" }, "remote"],
  [
    { "c.json": { apiVersion: "a.io/v1", kind: "Prometheus", spec: { hostNetwork: true } } },
    "PortClaim",
  ],
  [
    {
      "c.json": {
        apiVersion: "a.io/v1",
        kind: "Rollout",
        metadata: { name: "a" },
        spec: { template: { spec: { containers: [{ ports: [{ hostPort: 1 }] }] } } },
      },
    },
    "template cannot be read",
  ],
])("what is not read is told, and is never said to fit (%#)", async (files, advice) => {
  const { code, stdout } = await check({ ...files, "ok.json": pod("ok", [80]) }, ".");
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(new RegExp(`${advice}.*no clash in what was read`, "s")),
  ]);
});

test.each([
  [
    { "compose.yaml": "include: [a.yaml]", "a.yaml": "include: [compose.yaml]" },
    "leads back to itself",
  ],
  [{ "compose.yaml": "services: {a: {extends: b}, b: {extends: a}}" }, "leads back to itself"],
  [
    { "compose.yaml": "services: {a: {extends: {file: b.yml, service: b}}}" },
    'compose.yaml:1 (Service "a"): services.a.extends: names "b.yml"',
  ],
  [
    { "compose.yaml": compose(1), "compose.override.yaml": 'services: {app: {ports: ["1:81"]}}' },
    "repeats host port 1/TCP of services.app.ports[0] in compose.yaml:4",
  ],
  [{ "compose.yaml": compose(1), ".env": "A=1\nthe secret\n" }, ".env:2: must be NAME=VALUE"],
  [
    { "compose.yaml": compose(1), ".env": `A=xx\n${"A=$A$A\n".repeat(40)}` },
    "characters in one value",
  ],
])("a project that Compose refuses is refused (%#)", async (files, message) => {
  expect(await check(files, ".")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a fault further down says how to check the rest", async () => {
  const files = { "compose.yaml": compose(1), "old/compose.yaml": "include: [gone.yaml]" };
  const { code, stderr } = await check(files, ".");
  const [flag] = /--exclude .*/.exec(stderr);
  expect([code, (await check(files, `${flag} .`)).code]).toEqual([2, 0]);
});

test("a dump among the manifests is read as a dump alone", async () => {
  const dump = list(node("n"), running(pod("a", [80]), "n"), pod("unbound", [80]));
  const files = { "dump.json": dump, "new.json": pod("new", [81]) };
  expect((await check(files, "--strict --cluster dump.json .")).code).toBe(0);
});

test("two checkouts of one name clash, and --env-file replaces .env", async () => {
  const stack = compose("$PORT", "name: shop\n");
  const files = {
    "a/compose.yaml": stack,
    "a/.env": "PORT=1",
    "b/compose.yaml": stack,
    "b/.env": "PORT=1",
    "ci.env": "PORT=2",
  };
  expect(await decide(files, "a b")).toMatchObject({ code: 1, claims: ["shop 1", "shop-2 1"] });
  expect((await decide(files, "--env-file ci.env a")).claims).toEqual(["shop 2"]);
});

test.each([
  [
    "a custom workload",
    [{ ...workload("Rollout", "a", [80]), apiVersion: "argoproj.io/v1alpha1" }, pod("b", [80])],
    1,
  ],
  ["a nodePort on a host port", [pod("a", [30080]), service("s", 30080)], 1],
  ["a nodePort on another protocol", [pod("a", [30080]), service("s", 30080, "UDP")], 0],
  ["one nodePort on two protocols", [service("a", 30080), service("b", 30080, "UDP")], 1],
])("%s", async (_, items, code) => {
  expect((await check({ "a.json": list(...items) }, ".")).code).toBe(code);
});

test("nothing in a dump fails the check, and all of it is in the way", async () => {
  const pending = { ...running(pod("starting", [81]), "n"), status: { phase: "Pending" } };
  const odd = running(
    pod("odd", ["banana:82"], { metadata: { annotations: { "portledger/ports": "{{" } } }),
    "elsewhere",
  );
  const dump = list(
    node("n", { labels: {}, allocatable: { cpu: "1" } }),
    running(pod("a", [80]), "n"),
    running(pod("b", [80]), "n"),
    pod("unbound", [80]),
    pending,
    odd,
    workload("DaemonSet", "ds", [80]),
    service("s", 30080),
  );
  const exit = async (item, flags = "") =>
    (await check({ dump, "new.json": item }, `--strict ${flags}--cluster dump new.json`)).code;
  const large = pod("new", [90], {
    container: { resources: { requests: { cpu: "2" } } },
    spec: { nodeSelector: { a: "b" } },
  });
  const items = [
    pod("new", [90]),
    pod("new", [81]),
    pod("new", [30080]),
    service("s", 30080),
    service("t", 30080),
    large,
  ];
  expect(await Promise.all(items.map((item) => exit(item)))).toEqual([0, 1, 1, 0, 1, 1]);
  expect([
    await exit(large, "--ports-only "),
    await exit(pod("new", [81], { spec: { nodeSelector: { a: "b" } } }), "--ports-only "),
  ]).toEqual([0, 1]);
});

test("piped Helm output is told by its templates", async () => {
  const input = ["a", "b"]
    .map(
      (name) =>
        `---\n# Source: chart/templates/${name}.yaml\n# ${name}\nkind: Pod\nmetadata: {name: ${name}}\nspec: ${JSON.stringify(pod(name, [80]).spec)}\n`,
    )
    .join("");
  expect((await check({}, "-", { input })).stdout).toMatch(
    /^chart\/templates\/b.yaml: error.*held by .* at chart\/templates\/a.yaml\n/s,
  );
});

test.runIf(process.platform === "linux")("--host names the process that has the port", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const { code, stdout } = await check(
    { "compose.yaml": compose(server.address().port) },
    "--host .",
    { env: { DOCKER_HOST: "ssh://elsewhere" } },
  );
  expect([code, stdout]).toEqual([
    1,
    expect.stringContaining(`in use by process ${readFileSync("/proc/self/comm", "utf8").trim()}`),
  ]);
});
