import type { Problem } from "../../core/fleet/problems";
import { REASONS, SEVERITIES } from "../../core/fleet/reasons";
import { reportersAt } from "../../core/ledger/node-status";
import type { Page } from "../../core/page";
import { gauge, metricHeader, metricLine } from "../../protocol/prometheus";
import type { ListedNode } from "../index/index-shard";
import { SHED } from "../load/shed";

const SHED_TOTAL = "shed_requests_total";

type Sample = [labels: Record<string, string>, value: number];
type Family = [name: string, help: string, samples: (node: ListedNode) => Sample[]];

/** By node: a sum would fall when a node is deleted, which Prometheus would take for a restart. */
const BY_NODE: Family[] = [
  [
    "decisions_total",
    "Grants, and refusals by their first reason.",
    ({ decisions }) => Object.entries(decisions).map(([reason, count]) => [{ reason }, count]),
  ],
  ["pods", "Pods that hold ports or resources.", ({ status }) => [[{}, status.pods?.holding ?? 0]]],
  ["waiters", "Pods in the queue.", ({ status }) => [[{}, status.pods?.waiting ?? 0]]],
  [
    "reporter_age_seconds",
    "How long ago a reporter last observed the node.",
    ({ status }) =>
      reportersAt(Date.now(), status)?.map(({ name, observedAt }) => [
        { reporter: name },
        Math.max(0, Math.floor((Date.now() - Date.parse(observedAt)) / 1000)),
      ]) ?? [],
  ],
  [
    "pool_used_ports",
    "Numbers of a pool that are taken, on the protocol that has the most.",
    ({ status }) => status.pools?.map(({ name, used }) => [{ pool: name }, used]) ?? [],
  ],
  [
    "pool_ports",
    "The size of a pool.",
    ({ status }) =>
      status.pools?.map(({ name, first, last }) => [{ pool: name }, last - first + 1]) ?? [],
  ],
];

const COUNTS: [name: string, help: string, counts: (node: ListedNode) => unknown][] = [
  ["nodes", "Nodes in the fleet view.", () => true],
  ["quarantined_nodes", "Nodes in quarantine.", ({ status }) => status.quarantinedUntil],
  ["silent_nodes", "Nodes that once reported and have stopped.", ({ status }) => status.silent],
];

export async function renderMetrics(
  problems: readonly Problem[],
  page: (after: [string]) => Promise<Page<ListedNode>>,
): Promise<string> {
  const families = BY_NODE.map(([name, help]) => [metricHeader(name, help)]);
  const counts = COUNTS.map(() => 0);
  let lag = 0;
  for (let after: string | undefined = ""; after !== undefined; ) {
    const { items, next, lagSeconds = 0 } = await page([after]);
    for (const [index, [name, , samples]] of BY_NODE.entries()) {
      const lines = items.flatMap((node) =>
        samples(node).map(([labels, value]) =>
          metricLine(name, { node: node.name, ...labels }, value),
        ),
      );
      families[index]?.push(lines.join(""));
    }
    for (const [index, [, , test]] of COUNTS.entries())
      counts[index] = (counts[index] ?? 0) + items.filter(test).length;
    lag = Math.max(lag, lagSeconds);
    after = next ? items.at(-1)?.name : undefined;
  }
  return [
    metricHeader("problems", "What needs a person, as /v1/problems lists it."),
    ...REASONS.map((reason) => {
      const { length } = problems.filter((each) => each.reason === reason);
      return metricLine("problems", { reason, severity: SEVERITIES[reason] }, length);
    }),
    ...COUNTS.map(([name, help], index) => gauge(name, help, counts[index])),
    gauge("view_lag_seconds", "How far the fleet view is behind.", lag),
    metricHeader(SHED_TOTAL, "Requests that this instance has answered with 429, by their class."),
    ...Object.entries(SHED).map(([lane, count]) => metricLine(SHED_TOTAL, { class: lane }, count)),
    ...families.flat(),
  ].join("");
}
