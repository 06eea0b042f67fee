import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { pod } from "../support/pods";
import { createWorker } from "../support/worker";

test.each(["/in/side", "in/side/"])(
  "under the basePath %s, all is there and nowhere else",
  async (basePath) => {
    const worker = createWorker({ basePath });
    const send = (path, init = {}) =>
      worker.fetch(
        new Request(`http://host${path}`, {
          ...init,
          headers: { Authorization: "Bearer test-token-of-ample-length", ...init.headers },
        }),
        env,
      );
    const node = `/in/side/v1/nodes/n${basePath.length}${crypto.randomUUID()}`;
    expect(
      (
        await send(`${node}/pods?ttlSeconds=60`, {
          method: "POST",
          body: JSON.stringify(pod("a", [80])),
        })
      ).status,
    ).toBe(201);
    const { webSocket } = await send(`${node}/watch`, { headers: { Upgrade: "websocket" } });
    webSocket.accept();
    webSocket.close();
    const statuses = [
      "/in/side/",
      "/in/side/app.js",
      "/in/side/readyz",
      "/healthz",
      "/in/sideways/healthz",
    ].map(async (path) => (await send(path)).status);
    expect(await Promise.all(statuses)).toEqual([200, 200, 200, 404, 404]);
    expect((await send("/in/side")).headers.get("Location")).toBe("/in/side/");
    expect((await (await send("/in/side/openapi.json")).json()).servers).toEqual([
      { url: "/in/side" },
    ]);
  },
);

test.each(["/a?b", "/a/../b", "/:id", "https://host/a"])(
  "the basePath %s is refused",
  (basePath) => {
    expect(() => createWorker({ basePath })).toThrow("basePath must be a plain path");
  },
);
