import { Miniflare } from "miniflare";
import { Client } from "portledger/client";
import { miniflareOptions } from "portledger/testing";
import { expect, onTestFinished, test } from "vitest";

test("the lobby lists the servers that Portledger knows", { timeout: 30_000 }, async () => {
  // Portledger's bindings, with our own bundle in place of its script.
  const miniflare = new Miniflare({
    ...miniflareOptions({ token: "test-token" }),
    modules: [{ type: "ESModule", path: "dist/lobby.js" }],
  });
  onTestFinished(() => miniflare.dispose());
  const url = await miniflare.ready;

  const client = new Client({ url: `${url}ports`, token: "test-token" });
  const lease = await client.lease({ node: "eu-1", ports: [{ name: "game" }], ttlSeconds: 60 });
  expect(lease.ports.game).toBe(20000);
  expect(await (await fetch(`${url}servers`)).json()).toEqual(["eu-1"]);
  expect(await (await fetch(`${url}ports`)).text()).toContain("<title>Portledger");
  await lease.release();
});
