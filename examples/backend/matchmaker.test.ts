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

async function expectOneMatchAtATime(client: Client) {
  await client.putNode("eu-1", server);
  const hosted = await hostMatch(client, "eu", async (endpoint) => {
    expect(endpoint).toBe("192.0.2.1:7000");
    expect(await hostMatch(client, "eu", async () => {})).toBe(false);
  });
  expect(hosted).toBe(true);
  expect(await hostMatch(client, "eu", async () => {})).toBe(true);
}

test("a server with one port hosts one match at a time", async () => {
  const { client, stop } = await start();
  onTestFinished(stop);
  await expectOneMatchAtATime(client);
});

test("the same under a Miniflare of your own", { timeout: 30_000 }, async () => {
  const miniflare = new Miniflare(miniflareOptions({ token: "test-token" }));
  onTestFinished(() => miniflare.dispose());
  await expectOneMatchAtATime(new Client({ url: `${await miniflare.ready}`, token: "test-token" }));
});
