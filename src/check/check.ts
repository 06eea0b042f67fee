import { keyOf } from "../core/pod/record";
import { toDecision } from "../core/pod/result";
import { describeRival, findRivals, type Party, type Rival } from "./rivals";
import { isFact } from "./supersede";
import {
  type Checked,
  type CheckedPod,
  type CheckInput,
  type CheckOptions,
  checkTogether,
} from "./together";

/** Something that is deployed by itself, such as an overlay or a chart. */
export type Unit = Omit<CheckInput, "warnings"> & Party["unit"];

/** The verdict, and the ports that two units want. Each of those is among its warnings too. */
export interface Verdicts extends Checked {
  rivals: Rival[];
}

/** Judges `input`, and then each unit by itself, on the nodes and beside the running pods of `input`. */
export function check(
  input: CheckInput,
  options: CheckOptions,
  units: readonly Unit[] = [],
): Verdicts {
  const [first, ...apart] = [input, ...units].flatMap(withHooksApart) as [Unit, ...Unit[]];
  const main = checkTogether({ ...first, warnings: input.warnings }, options);
  if (apart.length === 0) return { ...main, rivals: [] };

  const facts = input.templates.filter(isFact);
  const given = input.services?.filter((each) => each.given) ?? [];
  const isShared = new Set<unknown>(facts.map(({ where }) => where));
  const warnings = new Set(main.decision.warnings);
  const judged: [Unit, CheckedPod[]][] = [[first, main.pods]];
  for (const unit of apart) {
    const { templates, services = [] } = unit;
    if (templates.length + services.length === 0) continue;
    const nodes = new Map([...input.nodes, ...unit.nodes].map((node) => [node.name, node]));
    const { decision, pods } = checkTogether(
      {
        templates: [...facts, ...templates],
        nodes: [...nodes.values()],
        services: [...given, ...services],
        warnings: [],
      },
      options,
    );
    const own = pods.filter(({ template }) => !isShared.has(template.where));
    for (const { result } of own) result.unit = unit.name;
    for (const warning of decision.warnings) warnings.add(warning);
    judged.push([unit, own]);
  }
  const pods = judged.flatMap(([, own]) => own);
  const rivals = findRivals(judged.flatMap(([unit, own]) => partiesIn(unit, own)));
  const results = pods.map(({ result }) => result);
  const told = rivals.slice(0, MOST_RIVALS).map(describeRival);
  return { pods, rivals, decision: toDecision(results, [...warnings, ...told]) };
}

const MOST_RIVALS = 200;

/** Helm runs hooks one after another, and seldom beside the release's own pods. */
function withHooksApart(unit: Unit): Unit[] {
  const wanting = new Set(
    unit.templates.filter((each) => each.isHook && !isFact(each) && each.demand.claims.length > 0),
  );
  if (wanting.size === 0) return [unit];
  return [
    { ...unit, templates: unit.templates.filter((each) => !wanting.has(each)) },
    ...Array.from(wanting, (hook) => ({ ...unit, templates: [hook], services: [] })),
  ];
}

function partiesIn(unit: Unit, pods: readonly CheckedPod[]): Party[] {
  const refused = new Set(
    pods.flatMap((each) => (each.result.admitted ? [] : keyOf(each.template))),
  );
  const wanting = pods.flatMap(({ template, result }) =>
    result.state === "Granted" ? template : [],
  );
  const services = (unit.services ?? []).filter((each) => !each.given && !refused.has(keyOf(each)));
  return [...new Set(wanting), ...services].map((claimant) => ({ claimant, unit }));
}
