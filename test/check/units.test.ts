// How `check` finds a repository's units, and what it says of them. The real tools are in test/e2e/gitops.
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { check, compose, daemonSet, decide } from "../support/check";
import { pod, times, workload } from "../support/pods";
import { folder } from "../support/processes";

const chart = (name) => ({
  [`${name}/Chart.yaml`]: `apiVersion: v2\nname: ${name}\nversion: 1.0.0`,
  [`${name}/templates/a.yaml`]: "kind: Pod\n{{- if .x }}",
});
const release = (name, values) => ({
  apiVersion: "helm.toolkit.fluxcd.io/v2",
  kind: "HelmRelease",
  metadata: { name },
  spec: { values },
});

describe("the exit code", () => {
  const broken = { "old/a.yaml": "kind: Pod\nspec: [", "older/compose.yaml": "services: [" };
  test("is 1 for a clash, whatever is broken", async () => {
    const files = { ...broken, "a.json": pod("a", [80]), "b.json": pod("b", [80]) };
    const { code, stderr } = await check(files, ".");
    expect([code, stderr.match(/^error: old/gm).length]).toEqual([1, 2]);
  });

  test("is 2 for a broken file, and the rest is still judged", async () => {
    expect(await decide({ ...broken, "a.json": pod("a", [80]) }, "--strict .")).toMatchObject({
      code: 2,
      admitted: false,
      claims: ["default 80"],
    });
  });

  test("is 0 if nothing could be read for want of a tool, and 1 under --strict", async () => {
    const codes = [await check(chart("a"), "."), await check(chart("a"), "--strict .")];
    expect(codes.map(({ code }) => code)).toEqual([0, 1]);
  });

  test("is 2 if the one project that was asked about lacks a variable, as with Compose", async () => {
    expect((await check({ "compose.yaml": compose("${PORT:?}") }, ".")).code).toBe(2);
  });

  test("is 0 under --strict for a profile that is off", async () => {
    const files = { "compose.yaml": `${compose(1)}  b: {image: b, profiles: [x]}` };
    expect((await check(files, "--strict .")).code).toBe(0);
  });
});

describe("one name in two folders", () => {
  const of = (names) =>
    Object.fromEntries(
      Object.entries(names).map(([path, port]) => [
        `${path}.yaml`,
        daemonSet(path.split("/").at(-1).split("_")[0], port),
      ]),
    );
  test.each([
    ["is two variants on one port", { "dev/a": 80, "prod/a": 80 }, 0, 0],
    ["is two things on two ports", { "dev/a": 80, "prod/a": 81 }, 0, 0],
    ["still meets the others", { "x/a": 80, "y/a": 81, "z/b": 81 }, 1, 0],
    ["hides no clash in the variant's folder", { "dev/a": 80, "prod/a": 80, "prod/b": 80 }, 1, 0],
    ["sets the variant's folder apart", { "d/a": 80, "d/x": 81, "p/a": 80, "p/y": 81 }, 0, 1],
    ["may be two files of an example", { "docs/x/a_1": 80, "docs/x/a_2": 80 }, 0, 0],
    ["is an error in the folder that is applied", { a_1: 80, a_2: 80 }, 2, 1],
  ])("%s", async (_, names, code, warnings) => {
    const read = await decide(of(names), ".");
    expect([read.code, read.warnings.length]).toEqual([code, warnings]);
  });

  test("hides no nodePort of the earlier Service", async () => {
    const service = (name, nodePort) =>
      `kind: Service\nmetadata: {name: ${name}}\nspec: {ports: [{port: 80, nodePort: ${nodePort}}]}`;
    const files = {
      "a/s.yaml": service("web", 30001),
      "b/s.yaml": service("web", 30002),
      "c/s.yaml": service("other", 30001),
    };
    expect((await check(files, ".")).stdout).toMatch(/held by .* at a\/s.yaml:3/);
  });
});

test("a Helm hook with its release's port is a warning", async () => {
  const annotations = { "helm.sh/hook": "pre-upgrade" };
  const job = { ...workload("Job", "migrate", [80]), metadata: { name: "migrate", annotations } };
  const input = `${JSON.stringify(job)}\n${JSON.stringify(pod("app", [80]))}`;
  expect(await decide({}, "-", { input })).toMatchObject({
    code: 0,
    claims: ["default 80", "default 80"],
    warnings: [expect.stringContaining("Helm hook")],
  });
});

test("COMPOSE_FILE in the root's .env makes one project", async () => {
  const files = { ".env": "COMPOSE_FILE=d/compose.yaml", "d/compose.yaml": compose(80) };
  expect(await decide(files, ".")).toMatchObject({ code: 0, claims: ["d 80"] });
});

describe("what is left out", () => {
  const GIT = { ".git/HEAD": "ref: refs/heads/main\n" };
  const a = { "a.json": pod("a", [80]) };
  const b = pod("b", [80]);
  test.each([
    [{ ...GIT, ".gitignore": "out/", "out/b.json": b }, 0],
    [{ ...GIT, "x/.gitignore": "*.json\n", "x/y/b.json": b }, 0],
    [{ ...GIT, ".git/info/exclude": "/b.json", "b.json": b }, 0],
    [{ ...GIT, ".gitignore": "b.json", "x/.gitignore": "!b.json", "x/b.json": b }, 1],
    [{ ...GIT, ".gitignore": "x/compose.yaml", "x/compose.yaml": compose(80) }, 0],
    [{ ...GIT, "vendor/lib/.git/HEAD": "", "vendor/lib/b.json": b }, 0],
    [{ "project/.git/HEAD": "", "project/b.json": b }, 1],
    [{ ".gitignore": "b.json", "b.json": b }, 1],
  ])("%j", async (files, code) => {
    expect((await check({ ...a, ...files }, ".")).code).toBe(code);
  });

  test("is not an ignored override file, or an ignored folder that is named", async () => {
    const files = {
      ...GIT,
      ".gitignore": "*.override.yaml\nout/\n",
      "app/compose.yaml": compose(1),
      "app/compose.override.yaml": compose(2),
      "out/deep/b.json": b,
    };
    expect((await decide(files, "app out")).claims).toEqual(["app 1", "app 2", "default 80"]);
  });

  test("is not a file that was committed all the same", async (context) => {
    const cwd = folder({ ...a, ".gitignore": "out/", "out/b.json": b, "out/c.json": "kind: Pod" });
    try {
      execFileSync("sh", ["-c", "git init -q && git add -f out/b.json"], { cwd, stdio: "ignore" });
    } catch {
      context.skip("git is not installed");
    }
    const { code, results } = await decide(cwd, ".", { env: { PATH: process.env.PATH } });
    expect([code, results.length]).toEqual([1, 2]);
  });
});

describe("warnings of one kind", () => {
  test("fold into one line, and --verbose has them all", async () => {
    const files = Object.assign({}, ...times(45, (i) => chart(`c${i}`)));
    const [short, long] = [await check(files, "."), await check(files, "--verbose .")];
    expect(short.stdout.split("\n")).toEqual([
      expect.stringMatching(/helm is not installed.*the first of 45/),
      "judged: nothing",
      "not judged: 45 Helm charts",
      "0 pods checked: no clash in what was read, 45 warnings",
      "",
    ]);
    expect(long.stdout.match(/^warning/gm).length).toBe(45);
  });

  test("do not hide the ports in a release's values", async () => {
    const files = Object.fromEntries(times(40, (i) => [`r${i}.json`, release(`r${i}`, { a: 1 })]));
    files["x.json"] = release("edge", { controller: { hostPort: { ports: { http: 80 } } } });
    files["y.json"] = release("dns", { text: "a: 1\nhostPort: 53\n" });
    const { code, stdout } = await check(files, ".");
    expect([code, stdout]).toEqual([0, expect.stringMatching(/port 80.*dns \(53\).*42 HelmRel/s)]);
    expect(Math.max(...stdout.split("\n").map(({ length }) => length))).toBeLessThan(260);
  });
});

describe("a tool", () => {
  const FILES = { "k/kustomization.yaml": "resources: []", "a.json": pod("a", [80]) };
  function withTool(script, files = FILES) {
    const bin = folder({ kustomize: `#!/bin/sh\n${script}` });
    chmodSync(join(bin, "kustomize"), 0o755);
    return [bin, check(files, ".", { env: { PATH: `${bin}:/usr/bin:/bin`, LOG: `${bin}/log` } })];
  }

  test("that prints without end is stopped, and hides nothing", async () => {
    expect(await withTool("exec yes")[1]).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/printed over 64 MiB.*1 pod checked/s),
    });
  });

  test.each([
    "resources: [https://example.com/a.yaml]",
    "bases: [github.com/a/b//c?ref=v1]",
    "components: ['git@example.com:a/b']",
    "Resources: [../inner]",
    "patches: [{path: 'http://example.com/p.yaml'}]",
    "configMapGenerator: [{name: a, files: ['key=https://example.com/a']}]",
    "transformers: [patcher.yaml]",
    'transformers: ["kind: PatchTransformer\\npath: https://example.com/p.yaml"]',
    "helmCharts: [{name: a, repo: 'https://example.com'}]",
  ])("is not run on %s", async (text) => {
    const [bin, checked] = withTool('echo ran >> "$LOG"', {
      "k/kustomization.yaml": text,
      "k/patcher.yaml": "kind: PatchTransformer\npath: https://example.com/p.yaml",
      ...(text.includes("inner") && { "inner/kustomization.yml": "resources: [ssh://a/b]" }),
    });
    expect(await checked).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /run: kustomize build (--enable-helm )?k \| portledger check -/,
      ),
    });
    expect(() => readFileSync(join(bin, "log"))).toThrow("ENOENT");
  });
});
