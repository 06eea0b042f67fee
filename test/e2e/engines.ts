// A real Docker and a real Podman, for one test file.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { eventually, folder, ROOT, start } from "../support/processes";

export const IMAGE = "localhost/busybox:lab";

/** Returns the folder that has their sockets and programs. */
export function useEngines() {
  const run = folder();
  let lab;
  beforeAll(async () => {
    lab = start(join(ROOT, "test/e2e/lab/containers.sh"), [run], {
      env: { LAB_HOME: process.env.LAB_HOME },
    });
    await eventually(() => expect(existsSync(join(run, "ready")), lab.stderr).toBe(true), 90_000);
  });
  afterAll(async () => {
    lab?.child.kill();
    await lab?.exited;
  });
  return run;
}

/** A service that answers with its variable WHO. */
export const web = (ports, more) => ({
  image: IMAGE,
  command: ["sh", "-c", "mkdir /w; echo $$WHO >/w/index.html; exec httpd -f -p 80 -h /w"],
  environment: ["WHO"],
  stop_grace_period: "0s",
  ports,
  ...more,
});

export const answers = (port, text) =>
  eventually(async () => {
    const response = await fetch(`http://localhost:${port}`, { signal: AbortSignal.timeout(1000) });
    expect((await response.text()).trim()).toBe(text);
  });
