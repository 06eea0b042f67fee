// Bare workerd, for the floor and for trying Portledger in a smaller heap.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { caller, TOKEN, withService } from "./harness.js";

const fromRoot = (path) => new URL(`../${path}`, import.meta.url);

/** `script` stands in for the Worker's bundle, under the configuration that `serve` uses. */
export async function withWorkerd({ script = "dist/worker.js", v8Flags }, work) {
  const folder = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  mkdirSync(join(folder, "data"));
  cpSync(fromRoot(script), join(folder, "worker.js"));
  const config = (
    await withService(({ data }) => readFileSync(join(data, "run/config.capnp"), "utf8"))
  ).replace(/v8Flags = \[.*\]/, (kept) =>
    v8Flags ? `v8Flags = ${JSON.stringify(v8Flags)}` : kept,
  );
  writeFileSync(join(folder, "config.capnp"), config);
  const flags = ["--control-fd=3", "--socket-addr=http=127.0.0.1:0", "--directory-path=data=data"];
  const child = spawn(
    createRequire(import.meta.url)("workerd").default,
    ["serve", "config.capnp", ...flags],
    {
      cwd: folder,
      env: { PORTLEDGER_ADMIN_TOKEN: TOKEN },
      stdio: ["ignore", "ignore", "ignore", "pipe"],
    },
  );
  const exited = once(child, "exit");
  try {
    const [line] = await Promise.race([once(child.stdio[3], "data"), exited]);
    return await work({ call: caller(`http://127.0.0.1:${JSON.parse(line).port}`, TOKEN) });
  } finally {
    child.kill("SIGKILL");
    await exited;
    rmSync(folder, { recursive: true, force: true });
  }
}

export const withFloor = (work) => withWorkerd({ script: "bench/floor-worker.js" }, work);
