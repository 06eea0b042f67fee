import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { atMost, CLI, interleaved, timed } from "./harness.js";

const LAB_HOME = process.env.LAB_HOME ?? join(homedir(), ".cache/portledger-lab");
const LAB = fileURLToPath(new URL("../test/e2e/lab/containers.sh", import.meta.url));

/** The seconds that `run` and `compose` add to their program, with and without a private service to start. */
export async function local() {
  const root = mkdtempSync(join(tmpdir(), "portledger-bench-"));
  const cwd = join(root, "shop");
  mkdirSync(cwd);
  const env = {
    PATH: `${root}/bin:/usr/bin:/usr/sbin:/bin`,
    XDG_STATE_HOME: root,
    DOCKER_HOST: `unix://${root}/docker.sock`,
    LAB_HOME,
  };
  const run = async (program, ...args) => {
    const [code] = await once(spawn(program, args, { cwd, env, stdio: "ignore" }), "exit");
    if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}`);
  };
  const stopService = async () => {
    const state = join(root, "portledger");
    for (const name of existsSync(state) ? readdirSync(state) : []) {
      const pid = /^serve-(\d+)\.json$/.exec(name)?.[1];
      if (pid) process.kill(pid);
      while (pid && existsSync(join(state, name))) await pause(20);
    }
    rmSync(join(state, "service"), { recursive: true, force: true });
  };
  const compare = async (what, plain, ours, reset) => {
    const measure = (command, prepare) => async () => {
      await reset?.();
      await prepare();
      return (await timed(() => run(...command))) / 1000;
    };
    const portledger = [process.execPath, CLI, ...ours];
    const warmUp = () => run(process.execPath, CLI, "ls");
    const [alone, cold, warm] = await interleaved(10, [
      measure(plain, warmUp),
      measure(portledger, stopService),
      measure(portledger, warmUp),
    ]);
    const detail = (seconds) => `${seconds.toFixed(2)} s against ${alone.toFixed(2)} s`;
    return [
      atMost(`seconds that a cold ${what} adds`, cold - alone, 1.5, detail(cold)),
      atMost(`seconds that a warm ${what} adds`, warm - alone, 0.4, detail(warm)),
    ];
  };

  // Compose is measured only where `npm run test:e2e` has installed an engine.
  const lab =
    existsSync(join(LAB_HOME, "engines/installed")) &&
    spawn(
      "unshare",
      ["--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", LAB, root],
      { env, stdio: "ignore" },
    );
  const exited = lab && once(lab, "exit");
  try {
    while (lab?.exitCode === null && !existsSync(join(root, "ready"))) await pause(100);
    const results = await compare("run", ["true"], ["run", "true"]);
    if (!lab) return results;
    const service = (port) => ({
      image: "localhost/busybox:lab",
      command: ["sleep", "1000"],
      stop_grace_period: "0s",
      ports: [`${port}:80`],
    });
    writeFileSync(
      join(cwd, "compose.yaml"),
      JSON.stringify({ services: { web: service(18080), db: service(15432) } }),
    );
    const down = () => run(process.execPath, CLI, "compose", "down");
    return [
      ...results,
      ...(await compare(
        "compose up",
        ["docker-compose", "up", "-d"],
        ["compose", "--remap", "up", "-d"],
        down,
      )),
    ];
  } finally {
    await stopService();
    if (lab) lab.kill();
    await exited;
    rmSync(root, { recursive: true, force: true });
  }
}
