import { OpenAPIHono, z } from "@hono/zod-openapi";
import { Hono } from "hono";
import { notFound, unavailable } from "../../core/errors";
import { quote } from "../../core/text";
import { diskFull, isDiskFull } from "../storage/disk";
import { authenticate } from "./auth";
import { onError, onNotFound, respond } from "./errors";
import { ANY_OPTIONS } from "./options";
import { type App, route } from "./route";
import { agentRoutes } from "./routes/agents";
import { allocationRoute } from "./routes/allocations";
import { backupRoutes } from "./routes/backup";
import { checkRoute } from "./routes/check";
import { configRoutes } from "./routes/configs";
import { addDashboard, type DashboardFiles } from "./routes/dashboard";
import { endpointsRoute } from "./routes/endpoints";
import { fleetRoutes } from "./routes/fleet";
import { hostRoutes } from "./routes/hosts";
import { invitationRoutes } from "./routes/invitations";
import { kubernetesRoutes } from "./routes/kubernetes";
import { nodeRoutes } from "./routes/nodes";
import { podRoutes } from "./routes/pods";
import { problemsRoute } from "./routes/problems";
import { refusalsRoute } from "./routes/refusals";
import { schedulingRoutes } from "./routes/scheduling";
import { tokenRoutes } from "./routes/tokens";
import { workloadRoutes } from "./routes/workloads";

const statusOk = z.object({ status: z.literal("ok") });

const health = route("GET /healthz", {
  summary: "Liveness",
  roles: "anyone",
  query: ANY_OPTIONS,
  answers: { 200: ["The Worker is running", statusOk] },
  handle: () => [200, { status: "ok" }],
});

const readiness = route("GET /readyz", {
  summary: "Whether this instance should get traffic",
  roles: "anyone",
  query: ANY_OPTIONS,
  answers: { 200: ["It should", statusOk] },
  async handle({ env }) {
    const ready = await env.PORTLEDGER_CLUSTER?.fetch("http://peer/ready").then(
      ({ ok }) => ok,
      () => false,
    );
    // Not thrown, since a probe that fails as it should is no error for the log.
    if (ready === false)
      return respond(
        unavailable("this instance is stopping, or has lost its place in the cluster"),
      );
    return (await isDiskFull(env.PORTLEDGER_DATA)) ? respond(diskFull()) : [200, { status: "ok" }];
  },
});

const ROUTES = [
  health,
  readiness,
  checkRoute,
  ...podRoutes,
  ...nodeRoutes,
  ...hostRoutes,
  ...agentRoutes,
  ...tokenRoutes,
  ...invitationRoutes,
  ...fleetRoutes,
  ...schedulingRoutes,
  ...workloadRoutes,
  allocationRoute,
  ...configRoutes,
  endpointsRoute,
  refusalsRoute,
  problemsRoute,
  ...kubernetesRoutes,
  ...backupRoutes,
];

export function createApp(dashboard: DashboardFiles, basePath: string): App {
  const app: App = new OpenAPIHono();
  app.onError(onError);
  app.notFound(async (c) => {
    if (/^\/v1(\/|$)/.test(c.req.path)) await authenticate(c);
    return onNotFound(app, c);
  });
  for (const add of ROUTES) add(app);
  addDashboard(app, dashboard);

  app.openAPIRegistry.registerComponent("securitySchemes", "token", {
    type: "http",
    scheme: "bearer",
  });
  app.doc31("/openapi.json", {
    openapi: "3.1.0",
    info: { title: "Portledger", version: "v1" },
    security: [{ token: [] }],
    servers: basePath ? [{ url: basePath }] : undefined,
  });
  return app;
}

export function underPath(basePath: string, app: App): Pick<App, "fetch"> {
  return (
    new Hono()
      // The dashboard's links are relative.
      .all(basePath, (c) => c.redirect(`${basePath}/`, 308))
      .mount(basePath, app.fetch)
      .notFound(({ req }) =>
        respond(notFound(`no route ${quote(req.path)}; Portledger is under ${basePath}`)),
      )
  );
}
