import { z } from "@hono/zod-openapi";
import { requireWithin } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { plural } from "../../core/text";
import { existingPodSchema } from "../../hosts/existing-pod";
import { toClusterPod } from "../../kubernetes/cluster-pod";
import { filter, filteredSchema, filterSchema } from "../../kubernetes/extender";
import { remember, review, reviewSchema, verdictSchema } from "../../kubernetes/webhook";
import { successSchema } from "../../wire/schemas";
import { readOne } from "../body";
import { type App, errors, json, noOptions, success, yamlOrJson } from "../shared";

const pendingSchema = z.looseObject({ items: z.array(existingPodSchema) });

export function addKubernetesRoutes(app: App): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/kubernetes/validate",
      summary: "The validating admission webhook",
      request: { body: yamlOrJson(reviewSchema) },
      responses: { 200: json("The verdict, either way", verdictSchema), ...errors },
    },
    async (c) => {
      const { value, where } = await readOne(c.req.raw, LIMITS.reviewBytes);
      return c.json(await review(c.env, value, where), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/kubernetes/extender/filter",
      summary: "The scheduler extender's filter",
      request: { body: yamlOrJson(filterSchema) },
      responses: { 200: json("The nodes that pass, or an Error", filteredSchema), ...errors },
    },
    async (c) => {
      const { value, where } = await readOne(c.req.raw, LIMITS.reviewBytes);
      return c.json(await filter(c.env, value, where), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/kubernetes/pending",
      summary: "Keep the claims of pods that still wait for a node",
      request: { query: noOptions, body: yamlOrJson(pendingSchema) },
      responses: { 200: json("They are remembered", successSchema), ...errors },
    },
    async (c) => {
      const { value, where } = await readOne(c.req.raw);
      const { items } = where.parse(pendingSchema, value);
      requireWithin("pods in one request", items.length, LIMITS.podsPerRequest);
      const pods = items.map((pod, index) => {
        const at = where.at("items", index);
        if (!pod.metadata.uid)
          throw at.at("metadata", "uid").invalid("is required", "FieldValueRequired");
        return toClusterPod(pod, at, { uid: pod.metadata.uid });
      });
      const claiming = pods.filter(({ claims }) => claims.length > 0);
      await remember(c.env, claiming, true);
      return c.json(success(`remembered ${plural(claiming.length, "pod")}`), 200);
    },
  );
}
