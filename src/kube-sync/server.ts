// The HTTPS server of the webhook. An API server sends it no token, so it asks for none.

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
import type { Reporter } from "./reporter";

const CERTIFICATE_POLL_MS = 1_000;
const DRAIN_MS = 2_000;
const REVIEWS = "webhook_reviews_total";

export class WebhookServer {
  private readonly reviews = new Map<string, number>();

  constructor(
    private readonly admission: Admission,
    private readonly reporter: Reporter,
  ) {}

  /** Resolves once it listens, and closes by itself when `stopped`. */
  async listen({ host, port }: HostPort, tls: TlsFiles, stopped: AbortSignal): Promise<void> {
    const server = createServer(
      { ...readPem(tls), requestTimeout: TIMINGS.body },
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
    followCertificate(server, tls);
    stopped.addEventListener("abort", () => {
      server.close();
      setTimeout(() => server.closeAllConnections(), DRAIN_MS).unref();
    });
  }

  private routes(stopped: AbortSignal): Hono<{ Bindings: HttpBindings }> {
    const webhook = "/:webhook{(?:validate|mutate)}";
    return (
      new Hono<{ Bindings: HttpBindings }>()
        .use(async (c, next) => {
          await next();
          if (stopped.aborted) c.header("Connection", "close");
        })
        // Ready without the service, since it still answers for the pods that want no host port.
        .get("/healthz", (c) =>
          this.reporter.pods.currentAt > 0
            ? c.text("ok\n")
            : c.text("the cluster's pods are not listed yet\n", 503),
        )
        .get("/metrics", (c) => c.body(this.metrics(), 200, { "Content-Type": METRICS_TYPE }))
        .post(webhook, async (c) => {
          const name = c.req.param("webhook");
          const review = await readJson(c.env.incoming);
          const { answer, outcome } = await this.admission.review(name === "mutate", review);
          const labels = JSON.stringify({ webhook: name, outcome });
          this.reviews.set(labels, (this.reviews.get(labels) ?? 0) + 1);
          return c.json(answer);
        })
        .all(webhook, (c) => c.text(`${c.req.path} takes POST\n`, 405))
        .notFound((c) => c.text("the paths are /validate, /mutate, /healthz and /metrics\n", 404))
        .onError(asResponse)
    );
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
