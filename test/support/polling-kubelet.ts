import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { asListed } from "./pods";
import { startCli } from "./processes";

/** A model of a kubelet with the real agent beside it. The end-to-end tests use the real kubelet. */
export async function startHost(service, node) {
  const { token } = await service.client.createToken({ role: "node", node });
  const host = { pods: [], started: [], stopped: [], answers: [] };
  const idOf = ({ metadata, spec }) => `${metadata.uid} ${JSON.stringify(spec.containers)}`;
  const lacking = (some, others) => some.filter((pod) => !others.map(idOf).includes(idOf(pod)));
  const describe = ({ metadata, spec }) =>
    `${metadata.name.split("-")[0]}:${spec.containers[0].image}`;
  const headers = { Authorization: `Bearer ${token}`, "User-Agent": "Go-http-client/1.1" };
  async function poll() {
    const response = await fetch(`${service.url}/v1/nodes/${node}/manifest`, { headers });
    const { items } = await response.json();
    host.answers.push(response.status);
    if (!response.ok) return;
    host.started.push(...lacking(items, host.pods).map(describe));
    host.stopped.push(...lacking(host.pods, items).map(describe));
    host.pods = items;
  }
  const timer = setInterval(() => poll().catch(() => {}), 100);
  const server = createServer((_, response) =>
    response.end(JSON.stringify({ kind: "PodList", items: host.pods.map(asListed) })),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const kubelet = `http://127.0.0.1:${server.address().port}`;
  const agent = startCli(["agent", "--node", node, "--kubelet", kubelet, "--interval", "1"], {
    env: { ...service.env, PORTLEDGER_TOKEN: token },
  });
  onTestFinished(() => {
    clearInterval(timer);
    server.close();
    agent.child.kill("SIGKILL");
  });
  return Object.assign(host, { agent, running: () => host.pods.map(describe).sort().join(" ") });
}
