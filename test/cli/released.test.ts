// What programs and hosts rely on. The fixtures were written by the first release, and never change.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT, serve } from "../support/processes";
import { commandsOf, exportsOf, routesOf, storedAs } from "../support/surface";

const fixture = (name) => readFileSync(join(ROOT, "test/fixtures/released", name), "utf8");
const released = JSON.parse(fixture("surface.json"));

let service;
beforeAll(async () => {
  service = await serve();
});

test.each([
  ["routes", () => routesOf(service.url)],
  ["commands", () => commandsOf()],
  ["exports", () => exportsOf(ROOT)],
])("all released %s are still there, with all their parts", async (kind, read) => {
  const now = Object.fromEntries(await read());
  for (const [name, parts] of Object.entries(released[kind]))
    expect(now[name], name).toEqual(expect.arrayContaining(parts));
});

// Another spec digest would give each synced pod a new uid, and so restart it on its host.
test("pods have the digests, and a kubelet gets the bytes, that they always had", async () => {
  const { digests, manifest } = await storedAs(service, fixture("pods.yaml"));
  expect(digests).toEqual(released.digests);
  expect(manifest).toBe(fixture("kubelet-manifest.json"));
});
