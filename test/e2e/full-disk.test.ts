import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client";
import { pod, times } from "../support/pods";
import { all, eventually, folder, serve, TOKEN } from "../support/processes";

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
          (error) => failures.push(error.status?.code ?? error.message),
        );
    }),
  );
  expect([acknowledged.length > 20, failures.length > 20, [...new Set(failures)]]).toEqual([
    true,
    true,
    [503],
  ]);

  execFileSync("mount", ["-o", "remount,size=64m", data]);
  acknowledged.push((await eventually(() => admit(5000))).results[0].uid);
  service.child.kill("SIGKILL");
  const again = await eventually(() => serve({ data }));
  expect((await all(again.client.pods("n"))).map(({ metadata }) => metadata.uid)).toEqual(
    expect.arrayContaining(acknowledged),
  );
});
