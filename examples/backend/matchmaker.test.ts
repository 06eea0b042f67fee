import { Miniflare } from "miniflare";
import { Client, type NodeManifest } from "portledger/client";
import { miniflareOptions, start } from "portledger/testing";
import { expect, onTestFinished, test } from "vitest";
import { hostMatch } from "./matchmaker.js";

const server: NodeManifest = {
  metadata: { labels: { region: "eu" } },
  spec: { portPools: { games: "7000-7000" } },
  status: { addresses: [{ type: "ExternalIP", address: "192.0.2.1" }] },
};

async function expectOneMatchAtATime(url: string, adminToken: string) {
  const admin = new Client({ url, token: adminToken });
  await admin.putNode("eu-1", server);
  const { token } = await admin.createToken({ role: "ports", name: "matchmaker" });
  const client = new Client({ url, token });
  const hosted = await hostMatch(client, "eu", async (endpoint) => {
    expect(endpoint).toBe("192.0.2.1:7000");
    expect(await hostMatch(client, "eu", async () => {})).toBe(false);
  });
  expect(hosted).toBe(true);
  expect(await hostMatch(client, "eu", async () => {})).toBe(true);
}

test("a server with one port hosts one match at a time", async () => {
  const { url, token, stop } = await start();
  onTestFinished(stop);
  await expectOneMatchAtATime(url, token);
});

test("the same under a Miniflare of your own", { timeout: 30_000 }, async () => {
  const miniflare = new Miniflare(miniflareOptions({ token: "test-token" }));
  onTestFinished(() => miniflare.dispose());
  await expectOneMatchAtATime(`${await miniflare.ready}`, "test-token");
});
