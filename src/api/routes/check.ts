import { z } from "@hono/zod-openapi";
import { check } from "../../core/check/check";
import { decisionSchema } from "../../core/values";
import { readBody } from "../admission";
import { type App, errors, json, manifestOptions, manifestsBody } from "../shared";

export function addCheckRoute(app: App): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/check",
      summary: "Judge manifests against each other, storing nothing",
      request: { query: z.strictObject(manifestOptions), body: manifestsBody },
      responses: { 200: json("The verdict, either way", decisionSchema), ...errors },
    },
    async (c) => {
      const manifests = await readBody(c.req.raw, { ...c.req.valid("query"), facts: true });
      return c.json(check(manifests, { now: Date.now() }).decision, 200);
    },
  );
}
