// The HTTPS server of the webhook.

import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import { badRequest, requireWithin, StatusError } from "../core/errors";
import { LIMITS } from "../core/limits";
import { TIMINGS } from "../core/timings";
import { ifPossible, reasonOf, UsageError } from "../host/errors";
import { authorityOf, type HostPort } from "../host/listen";
import { log, Troubles } from "../host/log";
import { checkTls, readPem, type TlsFiles } from "../host/tls";
import { gauge, METRICS_TYPE, metricHeader, metricLine } from "../protocol/prometheus";
import type { Admission } from "./admission";
import type { Accepts } from "./callers";
import type { Reporter } from "./reporter";

const CERTIFICATE_POLL_MS = 1_000;
const DRAIN_MS = 2_000;
const REVIEWS = "webhook_reviews_total";

export class WebhookServer {
  private readonly reviews = new Map<string, number>();

  constructor(
    private readonly admission: Admission,
    private readonly reporter: Reporter,
    private readonly terms: { accepts: Accepts; trouble(): string | undefined },
  ) {}

  /** Resolves once it listens, and closes by itself when `stopped`. */
  async listen(
    { host, port }: HostPort,
    { files, ...pem }: { files?: TlsFiles; cert?: string; key?: string },
    stopped: AbortSignal,
  ): Promise<void> {
    const server = createServer(
      { ...(files ? readPem(files) : pem), requestTimeout: TIMINGS.body },
      getRequestListener(this.routes(stopped).fetch, { overrideGlobalObjects: false }),
    );
    // Longer than an API server keeps an idle connection, so that it never reuses one that is closing.
    server.keepAliveTimeout = 120_000;
    await once(server.listen(port, host), "listening").catch((error) => {
      throw new UsageError(
        `cannot listen on ${host ?? "every address"} port ${port}: ${reasonOf(error)}`,
      );
    });
    const address = server.address() as AddressInfo;
    log("info", `the webhook listens at https://${authorityOf(address.address, address.port)}`);
    if (files) followCertificate(server, files);
    stopped.addEventListener("abort", () => {
      server.close();
      setTimeout(() => server.closeAllConnections(), DRAIN_MS).unref();
    });
  }

  private routes(stopped: AbortSignal): Hono<{ Bindings: HttpBindings }> {
    const webhooks = ["", "/:secret"].map((prefix) => `${prefix}/:webhook{(?:validate|mutate)}`);
    return new Hono<{ Bindings: HttpBindings }>()
      .use(async (c, next) => {
        await next();
        if (stopped.aborted) c.header("Connection", "close");
      })
      .get("/healthz", (c) => {
        const trouble = this.terms.trouble();
        return trouble ? c.text(`${trouble}\n`, 503) : c.text("ok\n");
      })
      .get("/metrics", (c) => c.body(this.metrics(), 200, { "Content-Type": METRICS_TYPE }))
      .on("POST", webhooks, async (c) => {
        const bearer = /^Bearer +(.+)$/i.exec(c.req.header("Authorization") ?? "")?.[1];
        if (!this.terms.accepts(c.req.param("secret") ?? bearer ?? ""))
          throw new StatusError("Unauthorized", "this webhook answers the API server alone");
        const name = c.req.param("webhook");
        const review = await readJson(c.env.incoming);
        const { answer, outcome } = await this.admission.review(name === "mutate", review);
        const labels = JSON.stringify({ webhook: name, outcome });
        this.reviews.set(labels, (this.reviews.get(labels) ?? 0) + 1);
        return c.json(answer);
      })
      .on("ALL", webhooks, (c) => c.text("a webhook takes POST\n", 405))
      .notFound((c) => c.text("the paths are /validate, /mutate, /healthz and /metrics\n", 404))
      .onError(asResponse);
  }

  private metrics(): string {
    const { pods, cache, serviceAnswers } = this.reporter;
    const viewAge =
      pods.currentAt > 0 ? Math.floor((Date.now() - pods.currentAt) / 1000) : undefined;
    return [
      metricHeader(REVIEWS, "Reviews, by what was decided, or would have been in audit mode."),
      ...Array.from(this.reviews, ([labels, count]) =>
        metricLine(REVIEWS, JSON.parse(labels), count),
      ),
      gauge("kube_sync_pods", "Pods that want host ports.", cache.size),
      gauge(
        "kube_sync_service_up",
        "Whether the service took the last report.",
        Number(serviceAnswers),
      ),
      gauge("kube_sync_view_age_seconds", "How long the cluster has been out of sight.", viewAge),
    ].join("");
  }
}

async function readJson(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  // To its end, or the caller would never see the answer.
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= LIMITS.reviewBytes) chunks.push(chunk);
  }
  requireWithin("bytes in the request body", size, LIMITS.reviewBytes);
  const value = ifPossible((): unknown => JSON.parse(Buffer.concat(chunks).toString()));
  if (value === undefined) throw badRequest("the body is not JSON");
  return value;
}

function asResponse(error: unknown): Response {
  const status = (
    error instanceof StatusError ? error : new StatusError("InternalError", reasonOf(error))
  ).toStatus();
  return Response.json(status, { status: status.code });
}

/** By polling, since a mounted Secret changes by a swap of links. A pair that does not fit is passed over. */
function followCertificate(server: Server, tls: TlsFiles): void {
  let current = JSON.stringify(readPem(tls));
  const troubles = new Troubles();
  setInterval(() => {
    try {
      const pem = readPem(tls);
      if (JSON.stringify(pem) === current) return;
      checkTls(tls.cert, tls.key);
      server.setSecureContext(pem);
      current = JSON.stringify(pem);
      troubles.set([]);
      log("info", "loaded a renewed certificate");
    } catch (error) {
      troubles.set([`the old certificate stays: ${reasonOf(error)}`]);
    }
  }, CERTIFICATE_POLL_MS).unref();
}
