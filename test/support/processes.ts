import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, vi } from "vitest";
import { Client, collect } from "../../src/client";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli.js");
export const TOKEN = "test-token-of-ample-length";

const scratch = mkdtempSync(join(tmpdir(), "portledger-"));
const started = new Set();

afterAll(async () => {
  for (const { child } of started) child.kill("SIGKILL");
  await Promise.all([...started].map(({ exited }) => exited));
  rmSync(scratch, { recursive: true, force: true, maxRetries: 10 });
});

export function folder(files = {}) {
  const root = mkdtempSync(join(scratch, "t-"));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(
      join(root, path),
      typeof content === "string" ? content : JSON.stringify(content),
    );
  }
  return root;
}

export function eventually(assertion, timeout = 20_000) {
  return vi.waitFor(assertion, { timeout, interval: 25 });
}

/** Nothing of the developer's own environment or running services reaches the program. */
export function start(command, args, { env, cwd = scratch, input = "" } = {}) {
  const isolated = { PATH: process.env.PATH, HOME: scratch, XDG_STATE_HOME: scratch, ...env };
  const child = spawn(command, args, { cwd, env: isolated });
  const running = {
    child,
    stdout: "",
    stderr: "",
    exited: once(child, "exit").then(([code]) => code),
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  running.done = once(child, "close").then(([code]) => ({
    code,
    stdout: running.stdout,
    stderr: running.stderr,
  }));
  started.add(running);
  return running;
}

export const startCli = (args, options) => start(process.execPath, [CLI, ...args], options);
export const cli = (args, options) => startCli(args, options).done;
export const shell = (script, options) => start("sh", ["-c", script], options).done;

export async function whenReady(running, token = TOKEN) {
  const announced = () => /ready at (\S+)/.exec(running.stdout)?.[1];
  await eventually(() => expect(announced() ?? running.child.exitCode).not.toBeNull());
  const url = announced();
  if (!url) throw new Error(`not ready: ${running.stderr}`);
  return Object.assign(running, {
    url,
    env: { PORTLEDGER_URL: url, PORTLEDGER_TOKEN: token },
    client: new Client({ url, token }),
  });
}

export async function serve({
  data = folder(),
  port = 0,
  env = { PORTLEDGER_ADMIN_TOKEN: TOKEN },
  args = [],
} = {}) {
  const running = await whenReady(
    startCli(["serve", "--port", `${port}`, "--data", data, ...args], { env }),
    env.PORTLEDGER_ADMIN_TOKEN,
  );
  return Object.assign(running, { data });
}

export const all = collect;

/** For 127.0.0.1, and signed by itself. */
export function certificate(name = "lab") {
  const cwd = folder();
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert`;
  execFileSync("openssl", request.split(" "), { cwd, stdio: "ignore" });
  const [cert, key] = [join(cwd, "cert"), join(cwd, "key")];
  return { cert, key, flags: ["--tls-cert", cert, "--tls-key", key] };
}
