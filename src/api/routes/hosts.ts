// What a host and its agent call: sources, reports, the kubelet manifest and the watch.

import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { DEFAULT_SOURCE, KUBERNETES } from "../../core/pod/origin";
import { readReport, reportSchema } from "../../hosts/report";
import { toSubmissions } from "../../hosts/submissions";
import { warningsOf } from "../../manifest/read";
import { readSourceSet } from "../../manifest/source-set";
import { WATCH_PROTOCOL } from "../../objects/ledger/watchers";
import { call } from "../../objects/rpc";
import { receiptSchema, storedNodeSchema } from "../../wire/schemas";
import { admitOptions, answerTo, decisions, neverAtomicAndWaiting, sourceName } from "../admission";
import { readDocuments, readOne, refuseBody } from "../body";
import {
  type App,
  errors,
  json,
  ledger,
  manifestsBody,
  nodePath,
  noOptions,
  option,
  requireTtl,
  yamlOrJson,
} from "../shared";
import { showNode } from "../views";

const NODE = "/v1/nodes/{node}";

export function addHostRoutes(app: App): void {
  addSync(app);
  addReports(app);
  addKubeletManifest(app);
  addWatch(app);
}

function addSync(app: App): void {
  const { source: _inPath, replace: _implied, ...options } = admitOptions;
  app.openapi(
    {
      method: "put",
      path: `${NODE}/sources/{source}`,
      summary: "Set the whole wanted set of one source",
      request: {
        params: nodePath.extend({ source: sourceName }),
        query: z.strictObject(options).superRefine(neverAtomicAndWaiting),
        body: manifestsBody,
      },
      responses: decisions,
    },
    async (c) => {
      const { node, source } = c.req.valid("param");
      const query = c.req.valid("query");
      if (source === DEFAULT_SOURCE) {
        const why = "that would drop every pod that was posted, bound or placed";
        throw new StatusError("BadRequest", `the source ${source} cannot be synced: ${why}`);
      }
      requireTtl(query.ttlSeconds);
      const manifests = readSourceSet(await readDocuments(c.req.raw), query);
      const terms = { ...query, source, replace: true, sync: true };
      const pods = toSubmissions(manifests.workloads);
      const admitted = await ledger(c, node, query.dryRun).admit(pods, terms);
      return c.json(...answerTo(c, admitted, warningsOf(manifests)));
    },
  );
}

function addReports(app: App): void {
  const path = `${NODE}/reports/{reporter}`;
  const request = { params: nodePath.extend({ reporter: sourceName }), query: noOptions };
  app.openapi(
    {
      method: "put",
      path,
      summary: "Report what the host really has",
      request: { ...request, body: yamlOrJson(reportSchema) },
      responses: { 200: json("It was heard", receiptSchema), ...errors },
    },
    async (c) => {
      const { node, reporter } = c.req.valid("param");
      const { value, where } = await readOne(c.req.raw);
      const confinedTo = c.var.identity.role === KUBERNETES ? KUBERNETES : undefined;
      return c.json(
        await ledger(c, node).report(reporter, { ...readReport(value, where), confinedTo }),
        200,
      );
    },
  );

  app.openapi(
    {
      method: "delete",
      path,
      summary: "Forget a retired reporter, and all that rests on its word alone",
      request,
      responses: { 200: json("The node", storedNodeSchema), ...errors },
    },
    async (c) => {
      const { node, reporter } = c.req.valid("param");
      await refuseBody(c.req.raw);
      return c.json(showNode(c, await ledger(c, node).forgetReporter(reporter)), 200);
    },
  );
}

function addKubeletManifest(app: App): void {
  const podList = z.looseObject({ kind: z.literal("PodList"), items: z.array(z.looseObject({})) });
  app.openapi(
    {
      method: "get",
      path: `${NODE}/manifest`,
      summary: "The wanted pods, for a kubelet's staticPodURL",
      request: { params: nodePath, query: noOptions },
      responses: { 200: json("The pods; 404 until the node has had one", podList), ...errors },
    },
    async (c) => {
      const text = await ledger(c, c.req.valid("param").node).getKubeletManifest();
      const headers = { "Content-Type": "application/json", "Cache-Control": "no-store" };
      // Already JSON, and up to 8 MiB of it.
      return c.body(text, 200, headers) as never;
    },
  );
}

function addWatch(app: App): void {
  app.openapi(
    {
      method: "get",
      path: `${NODE}/watch`,
      summary: "Follow a node's events over a WebSocket",
      request: {
        params: nodePath,
        query: z.strictObject({ since: option.whole(0, Number.MAX_SAFE_INTEGER) }),
      },
      responses: { 101: { description: "One event in each message" }, ...errors },
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const watch = JSON.stringify([{ ...c.var.identity, node }, c.req.valid("query").since]);
      const upgrade = c.req.header("Upgrade")?.toLowerCase() === "websocket";
      const webSocket = await call<WebSocket>(
        `the ledger of node ${node}`,
        async () => {
          const response = await c.env.NODE_LEDGER.getByName(node).fetch(
            `http://ledger/?${new URLSearchParams({ watch })}`,
            { headers: upgrade ? { Upgrade: "websocket" } : {} },
          );
          return response.webSocket ? { ok: true, value: response.webSocket } : response.json();
        },
        true,
      );
      const offered = c.req.header("Sec-WebSocket-Protocol")?.split(/, */).includes(WATCH_PROTOCOL);
      const headers = new Headers(offered ? { "Sec-WebSocket-Protocol": WATCH_PROTOCOL } : {});
      return new Response(null, { status: 101, webSocket, headers });
    },
  );
}
