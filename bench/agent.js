import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { atMost, CLI, memoryOf, pod, TOKEN, times, withService } from "./harness.js";

const SECONDS = 24;

/** The agent's peak memory on a full node whose folder and kubelet keep changing. */
export function agent() {
  return withService(async ({ url, data }) => {
    const recorded = new URL("../test/fixtures/wire/kubelet-pods-endpoint.json", import.meta.url);
    const [sample] = JSON.parse(readFileSync(recorded, "utf8")).items;
    const kubelet = createServer((_, response) => {
      const status = { ...sample.status, startTime: new Date().toISOString() };
      const items = times(110, (i) => ({
        ...sample,
        metadata: { name: `k${i}`, uid: `u${i}` },
        status,
      }));
      response.end(JSON.stringify({ kind: "PodList", items }));
    });
    await once(kubelet.listen(0, "127.0.0.1"), "listening");
    const manifests = join(data, "in");
    mkdirSync(manifests);
    const save = (i, port) =>
      writeFileSync(join(manifests, `p${i}.json`), JSON.stringify(pod(`p${i}`, port)));
    for (let i = 0; i < 110; i++) save(i, 10_000 + i);

    const args = ["--kubelet", `http://127.0.0.1:${kubelet.address().port}`, "--interval", "1"];
    const child = spawn(
      process.execPath,
      [CLI, "agent", ...args, "--manifests", manifests, "--out", join(data, "out")],
      {
        env: { PORTLEDGER_URL: url, PORTLEDGER_TOKEN: TOKEN },
        stdio: "ignore",
      },
    );
    for (let second = 0; second < SECONDS; second += 4) {
      await pause(4000);
      save(0, 11_000 + second);
    }
    const peak = memoryOf(child.pid, "VmHWM");
    child.kill();
    kubelet.close();
    return [atMost("the agent's peak memory, in MB", peak, 100, "110 gated and 110 other pods")];
  });
}
