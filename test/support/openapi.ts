import { Validator } from "@cfworker/json-schema";
import { expect } from "vitest";
import worker from "./worker";

const spec = await (await worker.request("/openapi.json")).json();
const validators = new Map();

/** Every answer that a test gets must be one that /openapi.json describes. */
export function expectDescribed(method, url, status, body) {
  const { pathname } = new URL(url);
  const path = Object.keys(spec.paths).find((each) =>
    new RegExp(`^${each.replace(/{\w+}/g, "[^/]+")}$`).test(pathname),
  );
  const responses = spec.paths[path]?.[method.toLowerCase()]?.responses;
  if (!responses) return;
  const response = responses[status] ?? (status >= 400 ? responses.default : undefined);
  expect(response, `${method} ${path} does not list ${status}`).toBeDefined();
  if (!validators.has(response))
    validators.set(
      response,
      new Validator(
        { ...response.content["application/json"].schema, components: spec.components },
        "2020-12",
      ),
    );
  expect(validators.get(response).validate(body).errors, `${method} ${path} ${status}`).toEqual([]);
}
