// What a node's answer changes in what the controller knows.

import type { Steered } from "../core/ledger/replicas";
import { TIMINGS } from "../core/timings";
import type { Setback, Site } from "./record";
import { remembered, setBack } from "./record";

export interface Heard {
  site: Site;
  /** Replicas that were lost without being stopped, each with when it was started. */
  failures: [Omit<Setback, "count" | "at" | "until">, startedAt: number][];
}

export function hear(site: Site, { standing, results, ending }: Steered, now: number): Heard {
  const { node, pending } = site;
  const expected = new Set([
    ...standing.replicas.map(({ name }) => name),
    ...(pending?.stop ?? []),
  ]);
  const unconfirmed = new Set(pending?.start);
  // Those that an adoption has pushed out have not failed.
  const hasAdopted = results.some(({ state }) => state === "Running");
  const refusals = new Map(results.map((result) => [result.name, result]));
  const failures: Heard["failures"] = [];
  let setbacks = remembered(site.setbacks, now);
  for (const { name, version, since } of site.replicas.filter((each) => !expected.has(each.name))) {
    const ended = ending?.name === name ? ending : undefined;
    if (unconfirmed.has(name) && !ended) {
      // The view was wrong about this node, which says nothing against the others.
      const { reason = "NodeUnavailable", message = `node ${node} did not take it` } =
        refusals.get(name) ?? {};
      setbacks = setBack(
        setbacks,
        { version, reason, message: message.slice(0, 1000), shunned: refusals.has(name) },
        since,
        now,
      );
    } else if (!hasAdopted && (now - since < TIMINGS.provenAfter || ended?.rejection)) {
      const how = ended?.rejection
        ? `was rejected by its host (${ended.rejection.message})`
        : "has ended or was deleted";
      const failure = {
        version,
        reason: ended?.rejection?.reason ?? "BackOff",
        message: `pod ${name} on ${node} ${how}`,
        shunned: ended?.rejection !== undefined,
      };
      setbacks = setBack(setbacks, failure, since, now);
      failures.push([failure, since]);
    }
  }
  const silentSince = standing.silent ? (site.silentSince ?? now) : undefined;
  return { site: { node, ...standing, silentSince, setbacks }, failures };
}
