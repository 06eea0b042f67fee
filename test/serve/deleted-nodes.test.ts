import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pod } from "../support/pods";
import { cli, eventually, folder, serve, TOKEN } from "../support/processes";

const call = async ({ url }, method, path, token = TOKEN, body = undefined) => {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  return { ...(await response.json()), status: response.status };
};
const stop = (service) => service.child.kill() && once(service.child, "exit");
const folderOf = ({ data }, type) => join(data, "v3/do", `portledger-${type}`);
const ledgersOf = (service) =>
  readdirSync(folderOf(service, "NodeLedger")).filter((name) => /^\w{64}\.sqlite$/.test(name));

test("a deleted node leaves nothing but its revocation, through a restart, a lost index and a backup", async () => {
  let service = await serve();
  const { token } = await call(service, "POST", "/v1/tokens", TOKEN, {
    role: "node",
    node: "gone",
  });
  for (const node of ["gone", "tokenless", "stays"])
    await service.client.admit(node, pod("a", [80]));
  const { metadata } = await service.client.getNode("gone");
  for (const node of ["gone", "tokenless"])
    await call(service, "DELETE", `/v1/nodes/${node}?force=true`);
  const names = async (on) => (await call(on, "GET", "/v1/backup/nodes")).items;
  const statusOn = async (on) => (await call(on, "GET", "/v1/nodes/gone", token)).status;
  await eventually(async () => expect(await names(service)).toEqual(["stays"]));
  expect(await statusOn(service)).toBe(401);

  const backup = join(folder(), "backup");
  expect((await cli(["export", backup], service)).code).toBe(0);
  expect(readFileSync(backup, "utf8")).not.toContain("tokenless");

  // A ledger's file is whole only once it has been closed.
  const sizes = () =>
    ledgersOf(service).map((name) => statSync(join(folderOf(service, "NodeLedger"), name)).size);
  await eventually(
    () =>
      expect(readdirSync(folderOf(service, "NodeLedger")).join()).not.toMatch(/\w{64}\.sqlite-wal/),
    40_000,
  );
  expect(sizes().filter((size) => size === 4096)).toHaveLength(2);
  await stop(service);
  rmSync(folderOf(service, "FleetIndex"), { recursive: true });
  service = await serve({ data: service.data });
  expect(ledgersOf(service)).toHaveLength(1);
  expect(await statusOn(service)).toBe(401);
  const again = await call(service, "PUT", "/v1/nodes/gone", TOKEN, {});
  expect(Number(again.metadata.resourceVersion)).toBeGreaterThan(Number(metadata.resourceVersion));
  expect(await statusOn(service)).toBe(401);

  const [empty, used] = [await serve(), await serve()];
  await used.client.admit("gone", pod("b", [80]));
  for (const target of [empty, used]) {
    expect((await cli(["import", backup], target)).code).toBe(0);
    expect(await statusOn(target)).toBe(401);
  }
  expect([await names(empty), await names(used)]).toEqual([["stays"], ["gone", "stays"]]);
  const fresh = await call(empty, "POST", "/v1/tokens", TOKEN, { role: "node", node: "gone" });
  expect((await call(empty, "POST", "/v1/nodes/gone/pods", fresh.token, pod("a"))).admitted).toBe(
    true,
  );
}, 90_000);
