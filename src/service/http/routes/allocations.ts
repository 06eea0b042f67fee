import { z } from "@hono/zod-openapi";
import { digest } from "../../../core/digest";
import { allocationSchema } from "../../../core/values";
import { shardOfPod } from "../../../placement/shards";
import { allocatorOf } from "../../rpc/stubs";
import { optional } from "../body";
import { agreeing, option, requireTtl, ttlOption } from "../options";
import { route } from "../route";

const requestSchema = z.strictObject({
  key: option.text.describe(
    "A repeat with the same key gets the same pod, for as long as it lives",
  ),
  ttlSeconds: z.number().optional(),
});

export const allocationRoute = route("POST /v1/workloads/{namespace}/{name}/allocations", {
  summary: "Take one ready replica out of its workload, which makes it up",
  grows: true,
  roles: ["scheduler", "ports"],
  query: z.strictObject({ key: option.text, ttlSeconds: ttlOption }),
  body: optional(requestSchema),
  answers: { 201: ["The pod; 409 if none is ready", allocationSchema] },
  async handle({ params, query, body = {}, request, env }) {
    const inHeader = request.headers.get("Idempotency-Key") || undefined;
    const key = agreeing("key", query.key, body.key) ?? inHeader ?? crypto.randomUUID();
    const ttlSeconds = agreeing("ttlSeconds", query.ttlSeconds, body.ttlSeconds);
    const allocated = await allocatorOf(env, shardOfPod(params)).allocate(
      params,
      // It goes to the host, and a caller's key may say who is playing.
      digest(key).slice(0, 24),
      ttlSeconds === undefined ? undefined : requireTtl(ttlSeconds),
    );
    return [201, allocated];
  },
});
