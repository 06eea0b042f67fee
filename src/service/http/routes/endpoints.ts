import { z } from "@hono/zod-openapi";
import { requireWithin } from "../../../core/errors";
import type { EndpointFilter } from "../../../core/fleet/endpoints";
import { LIMITS } from "../../../core/limits";
import { isWildcard } from "../../../core/ports/claim";
import { parseSelector } from "../../../core/selectors";
import type { Endpoint } from "../../../core/values";
import { toList } from "../../../protocol/render";
import { endpointListSchema } from "../../../protocol/schemas";
import type { Env } from "../../env";
import type { NodeCursor } from "../../index/node-pages";
import { FLEET_READERS } from "../auth";
import { discovery } from "../discovery";
import { option, paged } from "../options";
import { route } from "../route";

const MOST_REQUIREMENTS = 20;
/** For Prometheus, which takes all in one answer. Each page is a call to every shard. */
const MOST_PAGES = 500;

const targetsSchema = z.array(
  z.object({ targets: z.array(z.string()), labels: z.record(z.string(), z.string()) }),
);
type Targets = z.infer<typeof targetsSchema>;

const labelSelector = z
  .string("must be given once")
  .max(2_000, "is too long")
  .transform((text) => (text.trim() ? parseSelector(text) : []))
  .refine((all) => all.length <= MOST_REQUIREMENTS, `may have ${MOST_REQUIREMENTS} parts at most`)
  .optional();

/** One for each TCP port. A node that has no address goes by its name. */
function targetsOf({ namespace, name, node, address = node, labels, ports }: Endpoint): Targets {
  const own = Object.entries(labels).map(
    ([key, value]) => [`label_${key.replace(/\W/g, "_")}`, value] as const,
  );
  return ports
    .filter(({ protocol }) => protocol === "TCP")
    .map(({ hostIP, hostPort, name: port = "" }) => {
      const host = isWildcard(hostIP) ? address : hostIP;
      const all = [...Object.entries({ namespace, pod: name, node, port_name: port }), ...own];
      return {
        targets: [`${host.includes(":") ? `[${host}]` : host}:${hostPort}`],
        labels: Object.fromEntries(all.map(([key, value]) => [`__meta_portledger_${key}`, value])),
      };
    });
}

async function allTargets(env: Env, filter: EndpointFilter): Promise<Targets> {
  const targets: Targets = [];
  const discover = await discovery(env, filter);
  let [bytes, pages] = [0, 0];
  let after: NodeCursor | undefined;
  do {
    requireWithin("pages of targets; narrow them with labelSelector", ++pages, MOST_PAGES);
    const { items, next } = await discover({ after, limit: LIMITS.pageItems });
    for (const endpoint of items) {
      bytes += endpoint.ports.length * (JSON.stringify(endpoint.labels).length + 200);
      requireWithin("bytes of targets; narrow them with labelSelector", bytes, LIMITS.answerBytes);
      targets.push(...targetsOf(endpoint));
    }
    after = next && [`${next[0]}`, Number(next[1])];
  } while (after);
  return targets;
}

export const endpointsRoute = route("GET /v1/endpoints", {
  summary: "List the ready pods on live nodes, from the fleet view",
  roles: FLEET_READERS,
  query: paged(z.tuple([z.string(), z.int()]), {
    labelSelector,
    namespace: option.text,
    port: option.text.describe("The name of a port, or its number on the host"),
    format: z.literal("prometheus", "must be prometheus").optional(),
  }),
  answers: {
    200: [
      "A page of endpoints, or all targets for Prometheus",
      z.union([endpointListSchema, targetsSchema]),
    ],
  },
  async handle({ query: { format, ...asked }, env, identity }) {
    const query = { ...asked, namespace: asked.namespace ?? identity.namespace };
    if (format) return [200, await allTargets(env, query)];
    const discover = await discovery(env, query);
    return [200, toList("EndpointList", await discover(query))];
  },
});
