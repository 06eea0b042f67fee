import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client";
import { pod, times } from "../support/pods";
import { all, cli, eventually, folder, serve, shell, TOKEN } from "../support/processes";

test("a disk that something else fills says so, and is still read, renewed and exported", async () => {
  const data = folder();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=16m", "tmpfs", data]);
  onTestFinished(() => execFileSync("umount", ["--lazy", data]));
  const first = await serve({ data });
  const [leased] = (await first.client.admit("a", pod("p", [80]), { ttlSeconds: 600 })).results;
  await first.client.admit("b", pod("p", [80]));
  first.child.kill();
  await first.exited;
  // Started anew, so that it has no file open.
  const { url, env, client } = await serve({ data });
  const ready = async () => (await fetch(`${url}/readyz`)).status;
  await shell(`cat /dev/zero >${data}/filler`);
  await eventually(async () => expect(await ready()).toBe(503));
  const { stderr } = await cli(["claim", "q", "--node", "a", "--port", "81"], { env });
  expect([stderr.includes("disk of the data folder is full"), stderr.includes("--force")]).toEqual([
    true,
    false,
  ]);
  expect((await client.renew(leased)).status.state).toBe("Granted");
  expect(await cli(["export", join(folder(), "backup")], { env })).toMatchObject({
    code: 0,
    stderr: "exported 2 nodes with 2 pods\n",
  });
  rmSync(join(data, "filler"));
  await eventually(async () => expect(await ready()).toBe(200));
  expect((await client.admit("a", pod("q", [81]))).admitted).toBe(true);
});

test("a full disk gives errors and no false acknowledgement, and room brings the service back", async () => {
  const data = folder();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=3m", "tmpfs", data]);
  onTestFinished(() => execFileSync("umount", ["--lazy", data]));
  const service = await serve({ data });
  const client = new Client({ url: service.url, token: TOKEN, retries: 0 });
  const [acknowledged, failures] = [[], []];
  const admit = (i) =>
    client.admit("n", pod(`p${i}`, [1000 + i], { container: { args: ["x".repeat(8000)] } }));
  await Promise.all(
    times(4, async (worker) => {
      for (let i = worker; i < 800; i += 4)
        await admit(i).then(
          ({ results }) => acknowledged.push(results[0].uid),
          (error) => failures.push(error.status?.details.causes[0].reason ?? error.message),
        );
    }),
  );
  expect([acknowledged.length > 20, failures.length > 20, [...new Set(failures)]]).toEqual([
    true,
    true,
    ["DiskFull"],
  ]);

  execFileSync("mount", ["-o", "remount,size=64m", data]);
  acknowledged.push((await eventually(() => admit(5000))).results[0].uid);
  service.child.kill("SIGKILL");
  const again = await eventually(() => serve({ data }));
  expect((await all(again.client.pods("n"))).map(({ metadata }) => metadata.uid)).toEqual(
    expect.arrayContaining(acknowledged),
  );
});
