// The package export `portledger/core`.

import { check as judge } from "./check/check";
import { own } from "./core/json";
import { LIMITS } from "./core/limits";
import type { Decision } from "./core/values";
import { parseDocuments } from "./manifest/parse/documents";
import { readText } from "./manifest/parse/text";
import { readManifests } from "./manifest/read";

export { StatusError } from "./core/errors";
export type { Claim, Conflict, Decision, Result } from "./core/values";

export interface CheckOptions {
  /** For documents that name none. */
  namespace?: string;
  /** Judge replicas against this many blank nodes. */
  nodes?: number;
  /** Compose profiles and variables. */
  profiles?: string[];
  variables?: Record<string, string | undefined>;
}

/**
 * Judges YAML or JSON texts against each other, as `portledger check` does. A refusal is a
 * `Decision`; input that cannot be read throws a `StatusError`.
 */
export function check(
  input: string | Uint8Array | readonly (string | Uint8Array)[],
  options: CheckOptions = {},
): Decision {
  const { namespace, nodes, profiles, variables = {} } = options;
  const compose = {
    profiles,
    variables: (name: string) => own(variables, name),
  };
  const sources = [input].flat().map((text) => {
    const bytes = typeof text === "string" ? new TextEncoder().encode(text) : text;
    return {
      documents: parseDocuments(readText(bytes), undefined, LIMITS.offlineBytes),
      compose,
    };
  });
  const manifests = readManifests(sources, { namespace, facts: true });
  return judge(manifests, { now: Date.now(), blankNodes: nodes, offline: true }).decision;
}
