// The floor: one object for each node, one row for each request, and nothing checked.
import { DurableObject } from "cloudflare:workers";

export class NodeLedger extends DurableObject {
  constructor(state, env) {
    super(state, env);
    state.storage.sql.exec("CREATE TABLE IF NOT EXISTS pods (body TEXT)");
  }

  store(body) {
    return this.ctx.storage.sql.exec("INSERT INTO pods VALUES (?)", body).rowsWritten;
  }
}

export class FleetIndex extends DurableObject {}
export class PodDirectory extends DurableObject {}

export default {
  async fetch(request, env) {
    const node = new URL(request.url).pathname.split("/")[3];
    const rows = await env.NODE_LEDGER.getByName(node).store(await request.text());
    return Response.json({ rows }, { status: 201 });
  },
};
