import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { dump } from "js-yaml";
import {
  CLI,
  claim,
  costRatio,
  interleaved,
  list,
  load,
  pod,
  timed,
  times,
  withService,
} from "./harness.js";

const node = (i) => ({
  kind: "Node",
  metadata: { name: `n${i}` },
  status: { allocatable: { pods: "110" } },
});

const SHAPES = {
  "all fit": (count) => times(count, (i) => pod(`p${i}`, 1000 + i)),
  "all on one port": (count) => times(count, (i) => pod(`p${i}`, 80)),
  "all picks": (count) => times(count, (i) => claim(`p${i}`, { name: "game" })),
  "a node for every 100": (count) => [
    ...times(count / 100, node),
    ...times(count, (i) => pod(`p${i}`, 1000 + i)),
  ],
};

export const check = () =>
  withService(async ({ call }) => {
    const results = [];
    for (const [shape, make] of Object.entries(SHAPES)) {
      const bodies = [500, 5000].map((count) => JSON.stringify(list(make(count))));
      const costs = await interleaved(
        20,
        bodies.map((body) => () => timed(() => call("POST", "/v1/check", body))),
      );
      results.push(costRatio(`check of 5,000 pods against 500: ${shape}`, costs, 12));
    }
    return results;
  });

const document = (kind, name, spec) =>
  dump({ apiVersion: "apps/v1", kind, metadata: { name }, spec }, { skipInvalid: true });

/** Ten Deployments without a host port, and a DaemonSet with one. */
function manifestsOf(unit) {
  const spec = (hostPort) => ({
    selector: { matchLabels: { app: "a" } },
    template: { metadata: { labels: { app: "a" } }, spec: pod("a", hostPort).spec },
  });
  const all = times(10, (i) => document("Deployment", `app-${unit}-${i}`, spec()));
  return [...all, document("DaemonSet", `edge-${unit}`, spec(1000 + unit))].join("---\n");
}

/** Needs kustomize and helm on the PATH. */
export async function repository() {
  const root = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  };
  const commands = times(100, (i) => {
    if (i % 2 === 0) {
      write(`charts/c${i}/Chart.yaml`, `apiVersion: v2\nname: c${i}\nversion: 1.0.0`);
      write(`charts/c${i}/templates/all.yaml`, manifestsOf(i));
      return ["helm", ["template", `charts/c${i}`]];
    }
    write(`apps/a${i}/base/all.yaml`, manifestsOf(i));
    write(`apps/a${i}/base/kustomization.yaml`, "resources: [all.yaml]");
    write(`apps/a${i}/prod/kustomization.yaml`, "namespace: prod\nresources: [../base]");
    return ["kustomize", ["build", `apps/a${i}/prod`]];
  });
  const run = (program, args) => promisify(execFile)(program, args, { cwd: root });
  const ours = async () => {
    const { stdout } = await run(process.execPath, [CLI, "check", "--strict", "."]);
    if (!stdout.includes("1100 pods checked: all fit")) throw new Error(stdout);
  };
  try {
    const costs = await interleaved(5, [
      () => timed(() => load(100, availableParallelism(), (i) => run(...commands[i]))),
      () => timed(ours),
    ]);
    return [costRatio("check of 100 units, against their tools side by side", costs, 1.5)];
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
