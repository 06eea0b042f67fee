import { expect, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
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

test("a token is not taken as a protocol, which traces keep, and a revoked token's watch is closed", async () => {
  const node = newNode();
  await node.admit(pod("a"));
  const { token } = (await api("POST", "/v1/tokens", { role: "node", node: node.name })).body;
  const headers = {
    "Sec-WebSocket-Protocol": `portledger, bearer.${btoa(token).replaceAll("=", "")}`,
  };
  expect((await watch(node, "", { token: null, headers })).status).toBe(401);
  const watching = await watch(node, "", { token });
  await node.call("DELETE", "/tokens");
  await node.admit(pod("b"));
  await vi.waitFor(() => expect([watching.code, watching.events]).toEqual([1008, []]));
});

test("a ticket opens a watch of one node for 30 seconds, and does nothing else", async () => {
  const [node, other, advance] = [newNode(), newNode(), stopClock()];
  for (const each of [node, other]) await each.admit(pod("a"));
  const { ticket } = (await node.call("POST", "/tickets")).body;
  const options = {
    token: null,
    headers: { "Sec-WebSocket-Protocol": `portledger, ticket.${ticket}` },
  };
  const watching = await watch(node, "", options);
  expect([
    watching.status,
    (await watch(other, "", options)).status,
    (await api("GET", node.base, undefined, options)).status,
    (await api("POST", `${node.base}/tickets`, undefined, options)).status,
    (await api("GET", node.base, undefined, { token: ticket })).status,
  ]).toEqual([101, 403, 401, 401, 401]);
  advance(31);
  expect((await watch(node, "", options)).body.message).toBe("the ticket has expired");
  await node.admit(pod("b"));
  await vi.waitFor(() => expect(watching.events).toHaveLength(1));
});

test("a ticket is revoked with the token that made it", async () => {
  const node = newNode();
  await node.admit(pod("a"));
  const { token } = (await api("POST", "/v1/tokens", { role: "node", node: node.name })).body;
  const ask = () => api("POST", `${node.base}/tickets`, undefined, { token });
  const headers = { "Sec-WebSocket-Protocol": `ticket.${(await ask()).body.ticket}` };
  await node.call("DELETE", "/tokens");
  expect([(await watch(node, "", { token: null, headers })).status, (await ask()).status]).toEqual([
    401, 401,
  ]);
});

test("a node takes 64 watches, and an old one makes room", async () => {
  const [node, advance] = [newNode(), stopClock()];
  await node.admit(pod("a"));
  const watches = await Promise.all(times(64, () => watch(node)));
  expect((await watch(node)).body).toMatchObject({
    code: 429,
    message: expect.stringContaining("limit is 64"),
  });
  advance(601);
  expect((await watch(node)).status).toBe(101);
  await vi.waitFor(() => expect(watches.flatMap(({ code }) => code ?? [])).toEqual([1013]));
});

test("a large batch reaches its watchers in turns, and one that does not read is dropped", async () => {
  const [node, advance] = [newNode(), stopClock()];
  const { result } = await node.admit(pod("a"));
  const watches = await Promise.all(times(3, () => watch(node)));
  await node.inside(
    (_, state) =>
      void Object.defineProperty(state.getWebSockets()[0], "bufferedAmount", { value: 1e6 }),
  );
  await node.admit(list(...times(2500, (i) => pod(`p${i}`))));
  await node.admit(pod("last"));
  advance(6);
  const events = await node.events(`since=${result.revision}`);
  const outcome = () => watches.map((each) => each.code ?? each.events.length).sort();
  await expect.poll(outcome, { timeout: 20_000 }).toEqual([1013, 2501, 2501]);
  expect(watches.find(({ code }) => !code).events).toEqual(events);
});
