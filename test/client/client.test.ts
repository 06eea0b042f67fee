import { once } from "node:events";
import { createServer } from "node:http";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { ApiError, Client, NoAnswerError } from "../../src/client";
import { list, pod, times } from "../support/pods";
import { all, serve, TOKEN } from "../support/processes";

let service;
beforeAll(async () => {
  service = await serve();
});

/** The first request arrives, and its answer is lost. */
function losingFirstAnswer() {
  let lost = false;
  const lossy = async (url, init) => {
    const response = await fetch(url, init);
    if (lost) return response;
    lost = true;
    throw new TypeError("connection reset");
  };
  return new Client({ url: service.url, token: TOKEN, fetch: lossy });
}

test("lists are paged through", async () => {
  await service.client.admit("paged", list(...times(7, (i) => pod(`p${i}`))));
  expect(
    (await all(service.client.pods("paged", { limit: 2 }))).map(({ metadata }) => metadata.name),
  ).toEqual(times(7, (i) => `p${i}`));
});

test("a refusal is an answer; an error throws with its Status", async () => {
  expect((await service.client.admit("n", list(pod("a", [80]), pod("b", [80])))).admitted).toBe(
    false,
  );
  const error = await service.client.getNode("unknown").catch((thrown) => thrown);
  expect([error instanceof ApiError, error.name, error.status.reason]).toEqual([
    true,
    "ApiError",
    "NotFound",
  ]);
});

test("an admission and a delete whose answers are lost take effect once", async () => {
  const [result] = (await losingFirstAnswer().admit("lossy", pod("a", [80]))).results;
  expect(result).toMatchObject({ admitted: true, revision: 1 });
  expect(await losingFirstAnswer().deletePod(result)).toBeUndefined();
  expect(await all(service.client.pods("lossy"))).toEqual([]);
});

test("a pod with a generated name is never sent twice", async () => {
  const manifest = pod(undefined, [], { metadata: { generateName: "job-" } });
  await expect(losingFirstAnswer().admit("generated", manifest)).rejects.toThrow(NoAnswerError);
  expect(await all(service.client.pods("generated"))).toMatchObject([
    { metadata: { name: expect.stringMatching(/^job-\w{5}$/) } },
  ]);
});

test.each([
  ["silence", () => {}, "timed out"],
  ["another program", (_, response) => response.end("<html>"), "not as Portledger does"],
])("%s is no answer", async (_, handler, message) => {
  const server = createServer(handler).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  const client = new Client({
    url: `http://127.0.0.1:${server.address().port}`,
    token: TOKEN,
    timeoutMs: 500,
    retries: 0,
  });
  await expect(client.getNode("n")).rejects.toThrow(message);
});

test("a name cannot address another resource, and a bad token is not repeated", async () => {
  await expect(
    service.client.deletePod({ node: "n", namespace: "..", name: "..", uid: "x" }),
  ).rejects.toThrow("is not a name");
  expect(() => new Client({ url: service.url, token: "se\ncret" })).toThrow(
    /^the token is empty, or is not plain ASCII on one line$/,
  );
});

test.each([
  ["Shed", 429, 2],
  ["Overloaded", 503, 1],
])("the cause %s makes %i, and %i calls", async (reason, code, count) => {
  const calls = [];
  const details = { causes: [{ reason, field: "", message: "" }], retryAfterSeconds: 1 };
  const failingOnce = async (url, init) =>
    calls.push(performance.now()) > 1
      ? fetch(url, init)
      : Response.json({ kind: "Status", code, reason, message: "", details }, { status: code });
  const client = new Client({ url: service.url, token: TOKEN, fetch: failingOnce });
  // What was shed has changed nothing, so even a made-up name is sent again.
  const manifest = pod(code === 429 ? undefined : "a", [], { metadata: { generateName: "job-" } });
  await client.admit("busy", manifest).catch(() => {});
  expect(calls).toHaveLength(count);
  expect(calls.at(-1) - calls[0]).toBeGreaterThanOrEqual(990 * (count - 1));
});
