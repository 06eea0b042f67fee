// Stand-ins for joined hosts: each speaks the agent's protocol, and its pods are ready at once.

import { Agent, request } from "node:http";
import { WebSocket } from "ws";
import { caller, load } from "./harness.js";

/** What the agent gives a call, and how often it pings. */
const [TIMEOUT_MS, PING_MS] = [10_000, 10_000];
const RETRY_MS = 2_000;

export const READY = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };

class Host {
  pods = new Map();
  isDue = false;
  isBusy = false;

  constructor(url, name, token, counts) {
    Object.assign(this, { path: `/v1/nodes/${name}`, counts });
    const agent = new Agent({ keepAlive: true, timeout: 4_000 });
    this.send = caller(url, token, { request, agent });
    this.socket = new WebSocket(`${url.replace("http", "ws")}${this.path}/agent`, {
      headers: { Authorization: `Bearer ${token}` },
    }).on("message", (data) => `${data}` === "pong" || this.sync());
    this.timer = setInterval(
      () => this.socket.readyState === WebSocket.OPEN && this.socket.send("ping"),
      PING_MS,
    );
  }

  async call(method, path, body) {
    const start = performance.now();
    const answer = await this.send(method, this.path + path, body).catch(() => undefined);
    const ms = performance.now() - start;
    this.counts.calls++;
    this.counts.slowestMs = Math.max(this.counts.slowestMs, ms);
    if (ms > TIMEOUT_MS) this.counts.late++;
    else if (!answer) this.counts.failed++;
    return answer && JSON.parse(answer);
  }

  report() {
    const pods = Array.from(this.pods.values(), ({ pod }) => ({ ...pod, status: READY }));
    const said = { observedAt: new Date().toISOString(), pods, feeds: true };
    return this.call("PUT", "/reports/agent", said);
  }

  async sync() {
    this.isDue = true;
    if (this.isBusy) return;
    for (this.isBusy = true; this.isDue && this.timer; ) {
      this.isDue = false;
      if (await this.fetchAndReport()) continue;
      this.isDue = true;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.isBusy = false;
  }

  async fetchAndReport() {
    const written = Array.from(this.pods.values(), ({ pod: { metadata }, tag }) => {
      const { namespace, name, uid, creationTimestamp } = metadata;
      return { namespace, name, uid, createdAt: Date.parse(creationTimestamp), tag };
    });
    const feed = await this.call("POST", "/feed", { written });
    for (const uid of feed?.remove ?? []) this.pods.delete(uid);
    for (const each of feed?.write ?? []) this.pods.set(each.pod.metadata.uid, each);
    return feed && this.report();
  }

  stop() {
    clearInterval(this.timer);
    this.timer = undefined;
    this.socket.terminate();
  }
}

/** Runs `work` with the counts of the hosts' calls. */
export async function withHosts({ call, url, tokenFor }, count, work) {
  const counts = { calls: 0, late: 0, failed: 0, slowestMs: 0 };
  const hosts = [];
  try {
    await load(count, 8, async (i) => {
      await call("PUT", `/v1/nodes/h${i}`, { status: { allocatable: { pods: "1000" } } });
      const host = new Host(url, `h${i}`, await tokenFor("node", `h${i}`), counts);
      hosts.push(host);
      await host.report();
    });
    return await work(counts);
  } finally {
    for (const host of hosts) host.stop();
  }
}
