import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { onTestFinished, vi } from "vitest";
import { expectDescribed } from "./openapi";
import worker, { TIMINGS } from "./worker";

export async function api(
  method,
  path,
  body,
  { token = "test-token-of-ample-length", bindings = env, headers: more } = {},
) {
  const raw =
    typeof body === "string" || body instanceof Uint8Array || body instanceof ReadableStream;
  const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...more };
  const request = new Request(`http://portledger${path}`, {
    method,
    headers,
    body: raw ? body : JSON.stringify(body),
  });
  const response = await worker.fetch(request, bindings);
  if (response.webSocket) return response;
  const text = await response.text();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const parsed = isJson ? JSON.parse(text) : undefined;
  if (isJson && text.length < 100_000)
    expectDescribed(method, request.url, response.status, parsed);
  return { status: response.status, headers: response.headers, text, body: parsed };
}

export async function check(body, query = "") {
  return (await api("POST", `/v1/check?${query}`, body)).body;
}

/** A node that no other test uses. */
export function newNode(name = `node-${crypto.randomUUID()}`) {
  const base = `/v1/nodes/${name}`;
  const call = (method, path, body) => api(method, base + path, body);
  const items = async (path) => (await call("GET", path)).body.items;
  /** By its kubelet. */
  const poll = (token) =>
    api("GET", `${base}/manifest`, undefined, {
      token,
      headers: { "User-Agent": "Go-http-client/1.1" },
    });
  const inside = (action) => runInDurableObject(env.NODE_LEDGER.getByName(name), action);
  return {
    name,
    base,
    call,
    inside,
    async admit(body, query = "") {
      const answer = await call("POST", `/pods?${query}`, body);
      return { ...answer, results: answer.body.results, result: answer.body.results?.[0] };
    },
    async sync(source, pods, query = "") {
      const answer = await call("PUT", `/sources/${source}?${query}`, {
        kind: "List",
        items: pods,
      });
      return { ...answer, results: answer.body.results, result: answer.body.results?.[0] };
    },
    report: (parts, reporter = "agent") =>
      call("PUT", `/reports/${reporter}`, { observedAt: new Date().toISOString(), ...parts }),
    poll,
    served: async () => (await poll()).body.items?.map(({ metadata }) => metadata.name),
    set: (body) => call("PUT", "", body),
    get: async (pod) => (await call("GET", `/pods/default/${pod}`)).body,
    delete: (pod, query = "") => call("DELETE", `/pods/default/${pod}?${query}`),
    setPhase: (pod, phase, uid) =>
      call("PUT", `/pods/default/${pod}/status`, { metadata: { uid }, status: { phase } }),
    pods: () => items("/pods"),
    states: async () =>
      (await items("/pods")).map(({ metadata, status }) => `${metadata.name} ${status.state}`),
    holders: async () =>
      (await items("/ports")).map(
        (held) => `${held.hostPort}/${held.protocol} ${held.holder.name}`,
      ),
    events: (query = "") => items(`/events?${query}`),
    revision: async () =>
      Number((await call("GET", "/pods?limit=1")).body.metadata.resourceVersion),
    /** Loses the object's memory, as hibernation or a restart does. */
    restart: () => restart(env.NODE_LEDGER, name),
    /** The rows that Cloudflare would bill for `action`. */
    async rowsWritten(action) {
      let spy;
      await inside((_, state) => {
        spy = vi.spyOn(state.storage.sql, "exec");
      });
      await action();
      return inside(() => {
        const rows = spy.mock.results.reduce((sum, { value }) => sum + value.rowsWritten, 0);
        spy.mockRestore();
        return rows;
      });
    },
  };
}

export async function restart(namespace, name) {
  await runInDurableObject(namespace.getByName(name), (_, state) => state.storage.sync());
  await runInDurableObject(namespace.getByName(name), (_, state) => state.abort("restart")).catch(
    () => {},
  );
}

/**
 * Stops the clock of the Worker and its objects; the function it returns moves it on. No alarm rings
 * meanwhile, which only with `away` is taken for the service's absence.
 */
export function stopClock({ away = false } = {}) {
  const { lateAlarm } = TIMINGS;
  if (!away) TIMINGS.lateAlarm = Number.POSITIVE_INFINITY;
  onTestFinished(() => void Object.assign(TIMINGS, { lateAlarm }));
  // Ahead of the real clock, so that no alarm rings by itself.
  vi.useFakeTimers({ toFake: ["Date"], now: new Date("2100-01-01T00:00:00Z") });
  onTestFinished(() => vi.useRealTimers());
  return (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);
}
