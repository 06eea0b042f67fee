import { spend } from "../budget";
import { own } from "../json";
import { describeNode } from "../node";
import { compareText } from "../text";
import type { Rule } from "./rule";

/** In reporting order. Every machine has these, so a node that omits one has not said "none". */
export const STANDARD_RESOURCES = ["pods", "cpu", "memory", "ephemeral-storage"];

export const resources: Rule = ({ demand }, { node, used }) => {
  const { allocatable } = node;
  if (!allocatable) return [];
  const others = Object.keys(demand.resources).filter((name) => !STANDARD_RESOURCES.includes(name));
  spend(10 + 30 * others.length);
  return [...STANDARD_RESOURCES, ...others.sort(compareText)].flatMap((name) => {
    const stated = own(allocatable, name);
    if (stated === undefined && STANDARD_RESOURCES.includes(name)) return [];
    const requested = BigInt(own(demand.resources, name) ?? 0);
    const capacity = BigInt(stated ?? 0);
    const inUse = used.get(name, 0n);
    if (requested === 0n || requested <= capacity - inUse) return [];
    const message =
      `${describeNode(node)} has too little room for ${name}${name === "cpu" ? " (millicores)" : ""}, ` +
      `requested: ${requested}, used: ${inUse}, capacity: ${capacity}`;
    return [{ reason: `OutOf${name}`, message }];
  });
};
