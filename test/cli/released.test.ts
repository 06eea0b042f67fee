// What hosts rely on. The fixtures were written by the first release, and never change.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, serve, TOKEN } from "../support/processes";

const fixture = (name) => readFileSync(join(ROOT, "test/fixtures/released", name), "utf8");

// Another spec digest would give each synced pod a new uid, and so restart it on its host.
test("pods have the digests, and a kubelet gets the bytes, that they always had", async () => {
  const { url, client } = await serve();
  const read = (path) => fetch(url + path, { headers: { Authorization: `Bearer ${TOKEN}` } });
  await client.sync("pinned", "git", fixture("pods.yaml"));
  const { items } = await (await read("/v1/backup/nodes/pinned")).json();
  expect(
    items.map(({ record }) => `${record.name} ${record.specDigest} ${record.metadataDigest}`),
  ).toEqual(JSON.parse(fixture("digests.json")));
  const manifest = await (await read("/v1/nodes/pinned/manifest")).text();
  expect(manifest.replace(/("uid":|"creationTimestamp":)"(?!2020-)[^"]*"/g, '$1""')).toBe(
    fixture("kubelet-manifest.json"),
  );
});
