import { spend } from "./budget";
import { groupBy } from "./collections";
import { badRequest } from "./errors";
import { own } from "./json";
import type { Requirement } from "./pod/schema";

export type Labels = Record<string, string>;

export function requirementsOf(labels: Labels): Requirement[] {
  return Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}

export function matchesLabels(requirements: readonly Requirement[], labels: Labels): boolean {
  return requirements.every((requirement) => accepts(requirement, own(labels, requirement.key)));
}

export function accepts({ operator, values }: Requirement, value: string | undefined): boolean {
  spend(3 + values.length / 2);
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    default: {
      const [actual, bound] = [int64(value), int64(values[0])];
      if (actual === undefined || bound === undefined) return false;
      return operator === "Gt" ? actual > bound : actual < bound;
    }
  }
}

/** Whether any labels at all could meet every requirement. */
export function satisfiable(requirements: readonly Requirement[]): boolean {
  spend(10 + 3 * requirements.length);
  const byKey = groupBy(requirements, ({ key }) => key);
  return [...byKey.values()].every((group) =>
    valuesWorthTrying(group).some((value) => group.every((each) => accepts(each, value))),
  );
}

function valuesWorthTrying(group: readonly Requirement[]): (string | undefined)[] {
  const listed = group.find(({ operator }) => operator === "In");
  if (listed) return listed.values;
  // A leading zero keeps a number out of any NotIn list that a person would write.
  const besideBounds = group.flatMap(({ operator, values }) => {
    const bound = operator === "Gt" || operator === "Lt" ? int64(values[0]) : undefined;
    return bound === undefined ? [] : [`${bound + 1n}`, `0${bound + 1n}`, `${bound - 1n}`];
  });
  return [undefined, "any other value", ...besideBounds];
}

function int64(text: string | undefined): bigint | undefined {
  if (text === undefined || !/^[+-]?\d{1,63}$/.test(text)) return undefined;
  spend(5);
  const value = BigInt(text);
  return BigInt.asIntN(64, value) === value ? value : undefined;
}

const REQUIREMENT =
  /^\s*(!?)([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?\s*$/;

/** As kubectl reads it: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, joined by commas. */
export function parseSelector(text: string): Requirement[] {
  return text.split(/,(?![^(]*\))/).map((part): Requirement => {
    const [, not, key = "", sign, value = "", word, values = ""] = REQUIREMENT.exec(part) ?? [];
    if (!key || (not && (sign || word)))
      throw badRequest(
        `cannot read ${JSON.stringify(part)} in the selector; write it as zone=a, zone!=a, zone in (a,b), zone or !zone`,
      );
    if (sign) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
    const listed = values.split(",").map((each) => each.trim());
    if (word) return { key, operator: word === "in" ? "In" : "NotIn", values: listed };
    return { key, operator: not ? "DoesNotExist" : "Exists", values: [] };
  });
}
