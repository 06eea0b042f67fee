import { z } from "@hono/zod-openapi";
import { check } from "../../../check/check";
import { decisionSchema } from "../../../core/values";
import { unjudgedIn } from "../../../manifest/read";
import { readBody } from "../admission";
import { FLEET_READERS } from "../auth";
import { MANIFESTS } from "../body";
import { manifestOptions } from "../options";
import { route } from "../route";

export const checkRoute = route("POST /v1/check", {
  summary: "Judge manifests against each other, storing nothing",
  roles: FLEET_READERS,
  query: z.strictObject(manifestOptions),
  body: MANIFESTS,
  answers: { 200: ["The verdict, either way", decisionSchema] },
  handle({ query, body }) {
    const manifests = readBody(body, { ...query, facts: true });
    const { decision } = check(manifests, { now: Date.now() });
    return [200, { ...decision, unjudged: unjudgedIn(manifests) }];
  },
});
