// A scheduler that is refused a node tries the same one again. So a new pod gets a node affinity
// that leaves out the nodes where its ports are taken in a way that the scheduler cannot see.

import { DEFAULT_POOL } from "../../core/node";
import type { NodeTerm, PortPick, Requirement } from "../../core/pod/schema";
import { parseRange } from "../../core/ports/claim";
import { claimsOfPick } from "../../core/ports/pick";
import { matchesLabels } from "../../core/selectors";
import { abridge } from "../../core/text";
import type { Claim } from "../../core/values";
import { readPortSettings } from "../../manifest/kubernetes/node";
import type { Scheduling } from "../../manifest/kubernetes/pod";
import type { PortRules } from "../port-rules";
import { isInPool } from "./choose";
import { clash, isSelected, isTolerated, type Site } from "./sites";

export interface Steered extends Scheduling {
  claims: Claim[];
  /** Of those, the ones that are not among its container ports. */
  undeclared: Claim[];
  picked: [PortPick, number][];
}

/** One of these selectors has to hold. */
type Alternatives = Requirement[][];

const MOST_TERMS = 256;
const MOST_NAMES = 1_000;
/** No node has this label. */
const NOWHERE: Requirement = { key: "portledger/unreserved", operator: "Exists", values: [] };

/** Without `terms`, its affinity stays as it is. */
export function steer(
  pod: Steered,
  all: readonly Site[],
  rules: PortRules,
): { terms?: NodeTerm[]; warnings: string[] } {
  const claims = [
    ...pod.claims,
    ...pod.picked.flatMap(([pick, first]) => claimsOfPick(pick, first)),
  ];
  const sites = all.filter((site) => isSelected(pod, site));
  const isReserved = (site: Site): boolean => clash(claims, site.reserved);
  const lasting = sites.filter(
    (site) => isReserved(site) || pod.picked.some(([pick, first]) => !isInPool(site, pick, first)),
  );
  const isHeld = (site: Site): boolean =>
    clash(claims, site.unseen) || clash(pod.undeclared, site.held);
  const barred = new Set(lasting);
  const good = sites.filter((site) => !barred.has(site) && !isHeld(site));
  // An affinity is for good, so it must not leave a pod without a node for a holder that may go.
  if (good.some((site) => isTolerated(pod, site)))
    for (const site of sites.filter(isHeld)) barred.add(site);

  // By labels where that is possible, which covers the nodes to come too.
  const before = pod.nodeTerms ?? [{ labels: [], fields: [] }];
  const byLabels = [...reservedBy(rules, claims), ...pooledBy(rules, pod.picked, good)].reduce(
    withOneOf,
    before,
  );
  const named = (operator: "In" | "NotIn", { node }: Site): Requirement => ({
    key: "metadata.name",
    operator,
    values: [`${node.name}`],
  });
  // A pool that only a Node in the service states is on no node to come.
  const isStated = pod.picked.some(
    (each) =>
      typeof each[0].pool === "string" &&
      each[0].pool !== DEFAULT_POOL &&
      pooledBy(rules, [each], good).length === 0,
  );
  const homes = sites.filter((site) => !barred.has(site));
  const byName =
    isStated &&
    homes.length > 0 &&
    homes.length * byLabels.length <= MOST_TERMS &&
    !byLabels.some(({ fields }) => fields.some(({ operator }) => operator === "In"));
  const excluded = [...barred].filter((site) => isSelected({ nodeTerms: byLabels }, site));
  const alternatives = byName
    ? homes.map((site) => [named("In", site)])
    : [excluded.slice(0, MOST_NAMES).map((site) => named("NotIn", site))];
  const terms = byLabels.flatMap(({ labels, fields }) =>
    alternatives.map((names) => ({ labels, fields: [...fields, ...names] })),
  );
  const isStuck = sites.length > 0 && sites.every(isReserved);
  const where = abridge(
    sites.map(({ node }) => `${node.name}`),
    5,
  );
  return {
    terms: JSON.stringify(terms) === JSON.stringify(before) ? undefined : terms,
    warnings: isStuck
      ? [
          `a host port of this pod is reserved on every node that it can run on (${where}), so it will be Unschedulable`,
        ]
      : [],
  };
}

function reservedBy({ reservations }: PortRules, claims: readonly Claim[]): Alternatives[] {
  return reservations
    .filter((rule) => {
      const [reserved] = readPortSettings({ reservedPorts: [rule] }).reservations ?? [];
      return clash(claims, reserved?.claims ?? []);
    })
    .map(({ nodeSelector }) =>
      nodeSelector.length === 0
        ? [[NOWHERE]]
        : nodeSelector.map((each): Requirement[] => [{ ...each, operator: "NotIn" }]),
    );
}

/** Unless a node has the pool from elsewhere. */
function pooledBy(
  { pools }: PortRules,
  picked: Steered["picked"],
  good: readonly Site[],
): Alternatives[] {
  return picked
    .map(([{ pool, count }, port]) =>
      pools.flatMap(({ name, ports, nodeSelector }) => {
        const { first = 0, last = 0 } = parseRange(ports) ?? {};
        return name === pool && port >= first && port + count - 1 <= last ? [nodeSelector] : [];
      }),
    )
    .filter(
      (selectors) =>
        selectors.length > 0 &&
        good.every(({ node }) => selectors.some((each) => matchesLabels(each, node.labels ?? {}))),
    );
}

function withOneOf(terms: NodeTerm[], alternatives: Alternatives): NodeTerm[] {
  const product = terms.flatMap((term) => {
    const has = new Set(term.labels.map((each) => JSON.stringify(each)));
    const lacking = alternatives.map((each) => each.filter((one) => !has.has(JSON.stringify(one))));
    if (lacking.some((each) => each.length === 0)) return term;
    return lacking.map((each) => ({ ...term, labels: [...term.labels, ...each] }));
  });
  return product.length <= MOST_TERMS ? product : terms;
}
