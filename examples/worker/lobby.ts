// A Worker with a route of its own, and Portledger's API and dashboard under /ports.
import { Client } from "portledger/client";
import { createWorker, type Env } from "portledger/worker";

export { FleetIndex, NodeLedger, PodDirectory } from "portledger/worker";

const portledger = createWorker({ basePath: "/ports" });

export default {
  async fetch(request: Request, env: Env & { PORTLEDGER_ADMIN_TOKEN: string }): Promise<Response> {
    const { origin, pathname } = new URL(request.url);
    if (pathname !== "/servers") return portledger.fetch(request, env);

    // These calls never leave the Worker.
    const client = new Client({
      url: `${origin}/ports`,
      token: env.PORTLEDGER_ADMIN_TOKEN,
      fetch: async (url, init) => portledger.fetch(new Request(url, init), env),
    });
    const servers = [];
    for await (const { metadata } of client.nodes()) servers.push(metadata.name);
    return Response.json(servers);
  },
};
