// More than the service can do, beside holders of leases who must not notice.

import { setMaxListeners } from "node:events";
import { Agent, request } from "node:http";
import { connect } from "node:net";
import { setTimeout as pause } from "node:timers/promises";
import {
  atLeast,
  atMost,
  caller,
  claim,
  list,
  load,
  memoryOfService,
  pod,
  timed,
  times,
  withService,
} from "./harness.js";

const NODES = 200;
const HOLDERS = 20;
const SECONDS = Number(process.env.SECONDS_OF_LOAD ?? 20);

/** Each renews a lease of 10 s every second, until `work` is done. */
async function besideLeases({ url, tokenFor }, work) {
  const call = caller(url, await tokenFor("ports"));
  const seen = { slowestMs: 0, lost: 0 };
  let isOver = false;
  const hold = async (i) => {
    const path = `/v1/nodes/holder-${i}/pods`;
    const name = `lease-${crypto.randomUUID()}`;
    const { results } = JSON.parse(
      await call("POST", `${path}?ttlSeconds=10`, claim(name, { name: "p" })),
    );
    return `${path}/default/${name}/renew?uid=${results[0].uid}`;
  };
  const renewals = (await Promise.all(times(HOLDERS, hold))).map(async (path, i) => {
    for (await pause((1000 * i) / HOLDERS); !isOver; await pause(1000)) {
      const ms = await timed(() => call("POST", path).catch(() => seen.lost++));
      seen.slowestMs = Math.max(seen.slowestMs, ms);
    }
  });
  const result = await work();
  isOver = true;
  await Promise.all(renewals);
  return [result, seen];
}

function keptAlive(what, { slowestMs, lost }) {
  const slowest = lost > 0 ? Number.POSITIVE_INFINITY : slowestMs / 1000;
  return atMost(`the slowest renewal ${what}, in s`, slowest, 2, `${lost} failed`);
}

let serial = 0;

/** Placements a second, from callers who wait as long as they are asked to, or not at all. */
async function placing(call, callers, heedful) {
  const counts = { served: 0, shed: 0, failed: 0 };
  const end = performance.now() + 1000 * SECONDS;
  const over = AbortSignal.timeout(1000 * SECONDS);
  setMaxListeners(0, over);
  const one = async () => {
    while (performance.now() < end) {
      const body = claim(`c${++serial}`, { name: "game" });
      const answer = await call("POST", "/v1/placements", body, [201, 429]).then(
        JSON.parse,
        () => {},
      );
      if (performance.now() > end) return;
      counts[answer?.admitted ? "served" : answer ? "shed" : "failed"]++;
      const seconds = (heedful && answer?.details?.retryAfterSeconds) || 0;
      if (seconds) await pause(1000 * seconds, undefined, { signal: over }).catch(() => {});
    }
  };
  await Promise.all(times(callers, one));
  return counts;
}

export function overload() {
  return withService(async (service) => {
    const { call, url, pid, tokenFor } = service;
    await load(NODES, 8, (i) => call("PUT", `/v1/nodes/n${i}`, {}));
    const placer = caller(url, await tokenFor("ports"), {
      agent: new Agent({ keepAlive: true, maxFreeSockets: 3000 }),
      request,
    });
    await load(2000, 16, () =>
      placer("POST", "/v1/placements", claim(`c${++serial}`, { name: "game" })),
    );
    const run = (callers, heedful) =>
      besideLeases(service, () => placing(placer, callers, heedful));
    // Nodes fill up meanwhile, so the few go before and after the many.
    const [[before], many, rude, [after]] = [
      await run(16),
      await run(3000, true),
      await run(3000, false),
      await run(16),
    ];
    const few = (before.served + after.served) / 2;
    const detail = ({ served, shed, failed }) =>
      `${served} served, ${shed} shed and ${failed} failed, against ${few} in ${SECONDS} s`;
    return [
      atLeast(
        "requests served with 3,000 callers, against 16",
        many[0].served / few,
        0.8,
        detail(many[0]),
      ),
      keptAlive("beside them", many[1]),
      {
        what: "the same if they ignore Retry-After",
        value: rude[0].served / few,
        detail: detail(rude[0]),
      },
      keptAlive("beside those", rude[1]),
      peakOf(pid),
    ];
  });
}

export function peakOf(pid) {
  return atMost("peak memory, in MB", memoryOfService(pid, "VmHWM"), 1000, "serve and workerd");
}

const padded = (i) =>
  pod(`p${i}`, 1 + i, { hostname: "a", subdomain: "b", priorityClassName: "c".repeat(600) });

export function bulk() {
  return withService(async (service) => {
    const { url, pid, tokenFor } = service;
    const token = await tokenFor("scheduler");
    const call = caller(url, token);
    const body = JSON.stringify(list(times(5000, padded)));
    const post = (count) => async () => {
      const send = () => call("POST", `/v1/nodes/n${++serial}/pods`, body, [201, 429]);
      return (await Promise.all(times(count, send))).filter(({ length }) => length > 1000).length;
    };
    const stall = async () => {
      const head = `POST /v1/check HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ${token}\r\nContent-Length: ${body.length}\r\n\r\n`;
      const sockets = times(300, () =>
        connect(new URL(url).port, "127.0.0.1").on("error", () => {}),
      );
      const allButOne = Buffer.from(head + body.slice(0, -1));
      for (const socket of sockets) socket.resume().write(allButOne);
      await pause(8000);
      for (const socket of sockets) socket.destroy();
    };
    const [ten, besideTen] = await besideLeases(service, post(10));
    const [forty, besideForty] = await besideLeases(service, post(40));
    const [, besideStalled] = await besideLeases(service, stall);
    return [
      keptAlive(`beside 10 bodies of 4 MB, of which ${ten} were served`, besideTen),
      keptAlive(`beside 40, of which ${forty} were served`, besideForty),
      keptAlive("beside 300 that stall", besideStalled),
      peakOf(pid),
    ];
  });
}
