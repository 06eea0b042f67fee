// `check` with the real Kustomize, kubectl, Helm, and Podman's generator of quadlets.
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { casesOf, check, daemonSet, decide, expectCase } from "../support/check";
import { times } from "../support/pods";
import { CLI, folder, shell, start } from "../support/processes";

const LAB = process.env.LAB_HOME;
const PROGRAMS = {
  kustomize: join(LAB, "gitops/bin/kustomize"),
  kubectl: join(LAB, "env/bin/kubectl"),
  helm: join(LAB, "helm/bin/helm"),
  helm3: join(LAB, "gitops/bin/helm"),
  portledger: CLI,
  node: process.execPath,
};

function pathWith(...names) {
  const bin = folder();
  for (const name of [...names, "portledger", "node"])
    symlinkSync(PROGRAMS[name], join(bin, name.replace(/\d/, "")));
  return bin;
}

const chart = (name, template, more = "") => ({
  [`${name}/Chart.yaml`]: `apiVersion: v2\nname: ${name}\nversion: 1.0.0\n${more}`,
  [`${name}/templates/a.yaml`]: template,
});

async function listener() {
  const server = createServer((socket) => socket.destroy());
  const seen = { connections: 0 };
  server.on("connection", () => seen.connections++).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return [`http://127.0.0.1:${server.address().port}`, seen];
}

describe.each([
  ["kustomize", "helm"],
  ["kubectl", "helm3"],
])("with %s and %s", (...tools) => {
  const env = { PATH: pathWith(...tools) };
  const run = (files, args = ".") => check(files, args, { env });
  const follow = (cwd, stdout) =>
    start("/bin/sh", ["-c", /run: (.* \| portledger check -)/.exec(stdout)[1]], { cwd, env }).done;

  test.each(casesOf("gitops-cases"))("$kind", (each) => expectCase(each, env.PATH));

  test("a finding is at the line of the base, or of the patch that set the port", async () => {
    const { stdout } = await run({
      "base/kustomization.yaml": "resources: [all.yaml]",
      "base/all.yaml": `${daemonSet("a", 80)}---\n${daemonSet("aa", 81)}`,
      "prod/kustomization.yaml": "namePrefix: p-\nresources: [../base]\npatches: [{path: p.yaml}]",
      "prod/p.yaml": daemonSet("a", 81),
    });
    expect(stdout).toMatch(/p-aa at base\/all.yaml:30\n.*p-a at prod\/p.yaml:14\n/);
  });

  test("of two patches with one number, each object's own is named", async () => {
    const { stdout } = await run({
      "kustomization.yaml":
        "resources: [all.yaml]\npatches: [{path: a.yaml}, {path: json.yaml, target: {name: b}}]",
      "all.yaml": `${daemonSet("a", 80)}---\n${daemonSet("b", 81)}`,
      "a.yaml": daemonSet("a", 90),
      "json.yaml":
        "- op: add\n  path: /spec/template/spec/containers/0/ports/0/hostPort\n  value: 90",
    });
    expect(stdout).toMatch(/\/b at json.yaml:3\n.*\/a at a.yaml:14\n/);
  });

  test("a finding in a chart is at its template's line", async () => {
    const { code, stdout } = await run({
      ...chart(
        "edge",
        `${daemonSet("a", "{{ .Values.a }}")}---\n${daemonSet("b", "{{ .Values.b }}")}`,
      ),
      "edge/values.yaml": "a: 80\nb: 81",
      "edge/templates/b.yaml": daemonSet("c", 81).replace(
        "{app: x}}\n    spec",
        "{app: x, app: x}}\n    spec",
      ),
    });
    expect(code).toBe(1);
    expect(stdout).toContain("b at edge/templates/a.yaml:30\n");
    expect(stdout).toContain("c at edge/templates/b.yaml:14\n");
  });

  test("a chart and an overlay on one port are a warning, on which --strict fails", async () => {
    const files = {
      ...chart("edge", daemonSet("a", 80)),
      "prod/kustomization.yaml": "resources: [a.yaml]",
      "prod/a.yaml": daemonSet("a", 80),
    };
    const { code, results, warnings } = await decide(files, ".", { env });
    expect([code, results.map(({ unit }) => unit), warnings.length]).toEqual([
      0,
      ["kustomization prod", "Helm chart edge"],
      1,
    ]);
    expect((await run(files, "--strict .")).code).toBe(1);
  });

  test.each([
    [0, "-f VALUES", chart("c", '{{ required "a host" .Values.host }}')],
    [0, "-f VALUES", chart("c", "{{ .Values.a.b }}")],
    [0, "incomplete", chart("c", daemonSet("{{ .Values.name }}", 1))],
    [0, "all fit", chart("c", "{{- define 'x' }}", "type: library")],
    [2, "c/templates/a.yaml:2", chart("c", "a: b\n{{ if }}")],
    [2, "c/templates/a.yaml:14", chart("c", daemonSet("a", 70000))],
    [2, "c/values.yaml", { ...chart("c", ""), "c/values.yaml": "a: [" }],
    [
      0,
      "filled in after",
      { "k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": daemonSet("a", "${P}") },
    ],
    [
      0,
      "k/secret.env",
      { "k/kustomization.yaml": "secretGenerator: [{name: a, envs: [secret.env]}]" },
    ],
    [
      0,
      "no clash|all fit",
      { "k/kustomization.yaml": "kind: Kustomization\nresources:\n# - a.yaml" },
    ],
    [2, "k/kustomization.yaml:3", { "k/kustomization.yaml": "resources:\n# - a.yaml\n- a.yaml" }],
    [2, "k/a.yaml:2", { "k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": "a: b\n c: d" }],
    [
      2,
      "cycle",
      { "k/kustomization.yaml": "resources: [../l]", "l/kustomization.yaml": "resources: [../k]" },
    ],
  ])("exits with %i and says %s", async (exit, words, files) => {
    const { code, stdout, stderr } = await run({ ...files, "ok.yaml": daemonSet("ok", 9) });
    expect([code, stdout + stderr]).toEqual([exit, expect.stringMatching(words)]);
    expect(stdout).toContain("1 pod checked");
  });

  test.each([
    [
      "a file outside",
      { "my app/kustomization.yaml": "resources: [../a.yaml]", "a.yaml": daemonSet("a", 80) },
    ],
    [
      "a dependency",
      {
        ...chart(
          "app",
          "",
          "dependencies: [{name: sub, version: 1.0.0, repository: 'file://../.sub'}]",
        ),
        ".sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 1.0.0",
        ".sub/templates/a.yaml": daemonSet("a", 80),
      },
    ],
  ])("the advice on %s works", async (_, files) => {
    const cwd = folder(files);
    const { code, stdout } = await run(cwd);
    expect(code).toBe(0);
    expect((await follow(cwd, stdout)).stdout).toContain("1 pod checked: all fit");
  });

  test("nothing is fetched, and no plugin runs", async () => {
    const [url, seen] = await listener();
    const cwd = folder({
      ...chart("schema", daemonSet("a", 80)),
      "schema/values.schema.json": { $ref: `${url}/schema.json` },
      ...chart("needy", "", `dependencies: [{name: a, version: 1.0.0, repository: "${url}"}]`),
      "remote/kustomization.yaml": `resources: ["${url}/a.yaml"]`,
      "plugin/kustomization.yaml": "generators: [run.yaml]",
      "plugin/run.yaml":
        "apiVersion: a/v1\nkind: Run\nmetadata:\n  name: a\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run.sh}'",
      "plugin/run.sh": "#!/bin/sh\n: > ran",
    });
    await shell("chmod +x plugin/run.sh", { cwd });
    const { code, stdout } = await run(cwd);
    expect([code, seen.connections, (await shell("find . -name ran", { cwd })).stdout]).toEqual([
      0,
      0,
      "",
    ]);
    expect(stdout).toMatch(/judged: 1 Helm chart .*\nnot judged: 2 kustomizations, 1 Helm chart\n/);
  });

  test("45 charts with the same warnings fit on one screen", async () => {
    const template = daemonSet("a", 80).replace(
      "containers:",
      "hostNetwork: true\n      containers:",
    );
    const files = Object.assign({}, ...times(45, (i) => chart(`c${i}`, template)));
    const { code, stdout } = await run(files);
    expect([code, stdout.split("\n").length]).toEqual([0, 4]);
  });
});

test("a tool that hangs is stopped", async () => {
  const bin = folder({ helm: "#!/bin/sh\nexec /bin/sleep 100" });
  await shell("chmod +x helm", { cwd: bin });
  expect(await check(chart("c", ""), ".", { env: { PATH: bin } })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("helm took over 30 s"),
  });
});

test("quadlets publish what Podman's generator has them publish", async () => {
  const cwd = folder({
    "a-b.container": "[Container]\nImage=a\nPublishPort=1:1\nPublishPort=\nPublishPort=2:2",
    "a-c.container": "[Container]\nImage=a\nPodmanArgs=-p 3:3 \\\n; note\n  --publish=4:4",
    "sub/d.container": "[Container]\nImage=a\n  PublishPort = 5:5",
    "e.pod": "[Pod]\nPublishPort=6:6",
    "container.d/10.conf": "[Container]\nPublishPort=7:7",
    "a-.container.d/10.conf": "[Container]\nPublishPort=8:8",
    "a-c.container.d/10.conf": "[Container]\nPublishPort=9:9",
    "a-c.container.d/20.conf": "[Container]\nPublishPort=10:10",
    "a-c.container.d/15.conf": "[Container]\nPublishPort=",
  });
  const { stdout } = await start(join(LAB, "quadlet/libexec/podman/quadlet"), ["-dryrun"], {
    env: { QUADLET_UNIT_DIRS: cwd, PODMAN: "podman" },
  }).done;
  const commands = stdout.match(/^ExecStart.*/gm).join(" ");
  const published = Array.from(
    commands.matchAll(/(?:--publish|-p)[ =](\d+):/g),
    ([, port]) => port,
  );
  const { sockets } = await decide(cwd, "--strict .");
  expect(published.length).toBe(8);
  expect(sockets).toEqual(published.map((port) => `TCP 0.0.0.0 ${port}`).sort());
});
