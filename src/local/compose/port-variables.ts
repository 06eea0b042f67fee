// Which variable a published port comes from. Compose prints only the result, so the files are read here.

import { objectAt } from "../../core/json";
import { describeRange } from "../../core/ports/claim";
import { ifPossible } from "../../host/errors";
import { interpolate } from "../../manifest/compose/interpolate";
import { descend, itemsOf, type Layer } from "../../manifest/compose/layers";
import { type PortMapping, readPort } from "../../manifest/compose/ports";
import { rangeAt, type Slot } from "./plan";

/** The variable and the value that move `slot` to `first`, and nothing else about it. */
export function variableFor(
  slot: Slot,
  first: number,
  service: readonly Layer[],
): [string, string] | undefined {
  const value = describeRange(rangeAt(slot, first));
  const rest = JSON.stringify(
    service.map((layer) => ({ ...objectAt(layer.value), ports: undefined })),
  );
  for (const entry of itemsOf(descend(service, "ports"))) {
    const used = new Set<string>();
    const readWith = (changed?: string): PortMapping | undefined => {
      const variables = (name: string): string | undefined => {
        used.add(name);
        return name === changed ? value : entry.variables?.(name);
      };
      return ifPossible(() =>
        readPort(entry.value, entry.where, (text, where) =>
          interpolate(text, variables, where, () => {}),
        ),
      );
    };
    const before = readWith();
    if (before?.published?.first !== slot.published.first || before.target.first !== slot.target)
      continue;
    for (const name of [...used]) {
      const after = readWith(name);
      if (
        !after?.published ||
        describeRange(after.published) !== value ||
        after.hostIP !== before.hostIP
      )
        continue;
      // As in `${PORT}:${PORT}`, which works only if the service itself is told.
      if (
        after.target.first === before.target.first ||
        new RegExp(`\\$\\{?${name}\\b|"${name}"`).test(rest)
      )
        return [name, value];
    }
  }
  return undefined;
}
