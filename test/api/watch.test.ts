import { expect, test, vi } from "vitest";
import { api, newNode } from "../support/api";
import { list, pod, times } from "../support/pods";

async function watch(node, query = "", { token, headers } = {}) {
  const response = await api("GET", `${node.base}/watch?${query}`, undefined, {
    token,
    headers: { Upgrade: "websocket", ...headers },
  });
  const watching = {
    status: response.status,
    headers: response.headers,
    body: response.body,
    events: [],
  };
  response.webSocket?.addEventListener(
    "message",
    ({ data }) => void watching.events.push(JSON.parse(data)),
  );
  response.webSocket?.addEventListener(
    "close",
    ({ code }) => void Object.assign(watching, { code }),
  );
  response.webSocket?.accept();
  return watching;
}

test("a watch gets what it missed and then what happens, in order and once", async () => {
  const node = newNode();
  const { result } = await node.admit(pod("a", [80]));
  await node.admit(pod("b", [81]));
  const [resumed, fresh] = [await watch(node, `since=${result.revision}`), await watch(node)];
  await Promise.all(times(20, (i) => node.admit(pod(`p${i}`, [80 + i]))));
  await node.admit(pod("dry"), "dryRun=true");
  const events = await node.events(`since=${result.revision}`);
  await vi.waitFor(() => expect([resumed.events, fresh.events]).toEqual([events, events.slice(1)]));
  expect(await node.inside((_, state) => state.getWebSockets().length)).toBe(2);
});

test("a watch that would have a gap is Expired", async () => {
  const node = newNode();
  for (let batch = 0; batch < 3; batch++)
    await node.admit(list(...times(3400, (i) => pod(`p${batch}-${i}`))));
  await node.restart();
  const statuses = [];
  for (const since of [199, 200, 10_200, 10_201])
    statuses.push((await watch(node, `since=${since}`)).status);
  expect(statuses).toEqual([410, 101, 101, 410]);
  expect((await api("GET", `${node.base}/watch`)).status).toBe(400);
});

test("a browser sends its token as a protocol, and a revoked token's watch is closed", async () => {
  const node = newNode();
  await node.admit(pod("a"));
  const { token } = (await api("POST", "/v1/tokens", { role: "node", node: node.name })).body;
  const headers = {
    "Sec-WebSocket-Protocol": `portledger, bearer.${btoa(token).replaceAll("=", "")}`,
  };
  const watching = await watch(node, "", { token: null, headers });
  expect(watching.headers.get("Sec-WebSocket-Protocol")).toBe("portledger");
  await node.call("DELETE", "/tokens");
  await node.admit(pod("b"));
  await vi.waitFor(() => expect([watching.code, watching.events]).toEqual([1008, []]));
});
