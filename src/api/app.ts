import { OpenAPIHono, z } from "@hono/zod-openapi";
import { authorize } from "./auth";
import { badOptions, onError, onNotFound } from "./errors";
import { addBackupRoutes } from "./routes/backup";
import { addCheckRoute } from "./routes/check";
import { addDashboard } from "./routes/dashboard";
import { addFleetRoutes } from "./routes/fleet";
import { addHostRoutes } from "./routes/hosts";
import { addKubernetesRoutes } from "./routes/kubernetes";
import { addNodeRoutes } from "./routes/nodes";
import { addPodRoutes } from "./routes/pods";
import { addSchedulingRoutes } from "./routes/scheduling";
import { addTokenRoutes } from "./routes/tokens";
import { type App, json } from "./shared";

export function createApp(): App {
  const app: App = new OpenAPIHono({ defaultHook: badOptions });
  app.onError(onError);
  app.notFound((c) => onNotFound(app, c));
  app.use("/v1/*", authorize);

  app.openapi(
    {
      method: "get",
      path: "/healthz",
      summary: "Liveness",
      security: [],
      responses: { 200: json("The Worker is running", z.object({ status: z.literal("ok") })) },
    },
    (c) => c.json({ status: "ok" as const }, 200),
  );
  addCheckRoute(app);
  addPodRoutes(app);
  addNodeRoutes(app);
  addHostRoutes(app);
  addTokenRoutes(app);
  addFleetRoutes(app);
  addSchedulingRoutes(app);
  addKubernetesRoutes(app);
  addBackupRoutes(app);
  addDashboard(app);

  app.openAPIRegistry.registerComponent("securitySchemes", "token", {
    type: "http",
    scheme: "bearer",
  });
  app.doc31("/openapi.json", {
    openapi: "3.1.0",
    info: { title: "Portledger", version: "v1" },
    security: [{ token: [] }],
  });
  return app;
}
