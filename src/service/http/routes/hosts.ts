// What a host and its agent call: sources, reports, the kubelet manifest and the watch.

import { z } from "@hono/zod-openapi";
import { badRequest, StatusError } from "../../../core/errors";
import { DEFAULT_SOURCE, originOf } from "../../../core/pod/origin";
import { timestamp } from "../../../core/text";
import { TIMINGS } from "../../../core/timings";
import { readReport, reportSchema } from "../../../manifest/report";
import { readSourceSet } from "../../../manifest/source-set";
import { receiptSchema } from "../../../protocol/schemas";
import { admitOptions, admitTo, DECISIONS, goTogether } from "../admission";
import { READERS, WRITERS } from "../auth";
import { MANIFESTS, oneDocument } from "../body";
import { revisionOption } from "../options";
import { route } from "../route";
import { openStream } from "../streams";
import { signTicket } from "../tokens";
import { showNode } from "../views";
import { NODE, THE_NODE } from "./nodes";

const { source: _inPath, replace: _implied, ...syncOptions } = admitOptions;

const REPORT = `${NODE}/reports/{reporter}`;

const staticPodsSchema = z.looseObject({
  kind: z.literal("PodList"),
  items: z.array(z.looseObject({})),
});

/** A kubelet sends Go's default, and nothing else tells it from a person who has its token. */
function isFromKubelet({ headers }: Request): boolean {
  return /^(Go-http-client|kubelet)\//.test(headers.get("User-Agent") ?? "");
}

export const hostRoutes = [
  route(`PUT ${NODE}/sources/{source}`, {
    summary: "Set the whole wanted set of one source",
    grows: true,
    roles: [...WRITERS, "kubernetes"],
    query: z.strictObject(syncOptions).superRefine(goTogether),
    uses: ({ source }) => ["source", source],
    body: MANIFESTS,
    answers: DECISIONS,
    handle(call) {
      const { node, source } = call.params;
      if (source === DEFAULT_SOURCE) {
        const why = "that would drop every pod that was posted, bound or placed";
        throw badRequest(`the source ${source} cannot be synced: ${why}`);
      }
      const options = { ...call.query, source, replace: true, synced: true };
      return admitTo(call, node, readSourceSet(call.body, call.query), options);
    },
  }),

  route(`PUT ${REPORT}`, {
    summary: "Report what the host really has",
    roles: ["node", "kubernetes"],
    uses: ({ reporter }) => ["reporter", reporter],
    body: oneDocument(reportSchema),
    answers: { 200: ["It was heard", receiptSchema] },
    async handle({ params: { node, reporter }, body, identity: { role }, writes }) {
      const confinedTo = originOf(role).ownNames ? role : undefined;
      const said = readReport(body.value, body.where);
      const { observedAt: _, pods: __, view: ___, cluster, ...ofHost } = said;
      if (cluster && !originOf(reporter).ownNames)
        throw body.where.at("cluster").invalid("is only for the reporter kubernetes");
      const [part] =
        Object.entries(ofHost).find(
          ([, value]) => value === true || Object.keys(value ?? {}).length > 0,
        ) ?? [];
      if (confinedTo && part)
        throw new StatusError("Forbidden", `the role ${role} may report pods only, not ${part}`);
      return [200, await writes(node).report(reporter, { ...said, confinedTo })];
    },
  }),

  route(`DELETE ${REPORT}`, {
    summary: "Forget a retired reporter, and all that rests on its word alone",
    roles: [],
    answers: THE_NODE,
    async handle(call) {
      const { node, reporter } = call.params;
      return [200, showNode(call, await call.writes(node).forgetReporter(reporter))];
    },
  }),

  route(`GET ${NODE}/manifest`, {
    summary: "The wanted pods, for a kubelet's staticPodURL",
    roles: WRITERS,
    answers: { 200: ["The pods; 404 until the node has had one", staticPodsSchema] },
    // Already JSON, and up to 8 MiB of it.
    handle: async ({ params, reads, request }) =>
      new Response(await reads(params.node).getKubeletManifest(isFromKubelet(request)), {
        headers: { "Content-Type": "application/json", "Cache-Control": "no-store" },
      }),
  }),

  route(`POST ${NODE}/tickets`, {
    summary: "Make a short-lived ticket that opens a watch of this node",
    roles: READERS,
    answers: {
      201: [
        "The ticket",
        z.object({ kind: z.literal("Ticket"), ticket: z.string(), expiresAt: z.string() }),
      ],
    },
    async handle({ params: { node }, identity, env, reads, setHeader }) {
      // The ledger refuses a token that it has revoked.
      await reads(node).getTokenEpoch();
      const until = Math.min(
        Date.now() + TIMINGS.ticket,
        identity.expiresAt ?? Number.POSITIVE_INFINITY,
      );
      setHeader("Cache-Control", "no-store");
      return [
        201,
        {
          kind: "Ticket",
          ticket: await signTicket(env, { ...identity, node }, until),
          expiresAt: timestamp(until),
        },
      ];
    },
  }),

  route(`GET ${NODE}/watch`, {
    summary: "Follow a node's events over a WebSocket",
    roles: READERS,
    ticket: true,
    query: z.strictObject({ since: revisionOption }),
    answers: { 101: ["One event in each message"] },
    handle: (call) => openStream(call, call.params.node, { kind: "watch", ...call.query }),
  }),
];
