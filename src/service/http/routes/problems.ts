import { z } from "@hono/zod-openapi";
import { timestamp } from "../../../core/text";
import { problemListSchema } from "../../../protocol/schemas";
import { VERSION } from "../../../protocol/version";
import { listProblems } from "../../problems";
import { READERS } from "../auth";
import { inOwnNamespace } from "../confinement";
import { PATH_PARTS } from "../options";
import { route } from "../route";

const MOST_ITEMS = 5_000;

export const problemsRoute = route("GET /v1/problems", {
  summary: "List all that needs a person, the worst first",
  roles: READERS,
  query: z.strictObject({
    node: PATH_PARTS.node.optional().describe("Only those of this node; a node's token implies it"),
  }),
  answers: { 200: ["The problems. None means that all was seen, and is well", problemListSchema] },
  async handle({ query, env, identity, reads }) {
    const node = identity.role === "node" ? identity.node : query.node;
    // The ledger refuses a token that it has revoked.
    if (node && identity.role === "node") await reads(node).getTokenEpoch();
    const all = { items: await listProblems(env, node) };
    const { items } = inOwnNamespace(identity, all, ({ object }) => object.namespace);
    return [
      200,
      {
        kind: "ProblemList",
        metadata: { total: items.length, time: timestamp(Date.now()), version: VERSION },
        items: items.slice(0, MOST_ITEMS),
      },
    ];
  },
});
