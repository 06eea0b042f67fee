// Builds kustomizations and charts side by side, and reads what comes out.

import { availableParallelism } from "node:os";
import pMap from "p-map";
import type { Unit } from "../../check/check";
import { StatusError } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { Document } from "../../core/location";
import { progress } from "../../host/terminal";
import { parseDocuments } from "../../manifest/parse/documents";
import type { Buildable, Built } from "./rendered";
import { asFault, Tally } from "./tally";
import { merged, type Part } from "./variants";

/** Most of what the tools print, and none of it has a port. */
const PORTLESS =
  /^kind: (CustomResourceDefinition|ConfigMap|Secret|ServiceAccount|Namespace|(Cluster)?Role(Binding)?)\s*$/m;

export async function readBuilt(
  all: readonly Buildable[],
  tally: Tally,
  isExcluded: (file: string) => boolean,
): Promise<Unit[]> {
  const bar = progress("building", all.length);
  const tallies = await pMap(
    all,
    async (unit): Promise<[Tally, Unit | []]> => {
      // One each, so that what is said does not depend on which tool ends first.
      const own = new Tally(tally.namespace);
      const built = await unit.build().catch((error) => own.fail(error, { file: unit.file }));
      bar.step();
      return [own, built ? read(unit, built, own, isExcluded) : []];
    },
    // A core would be idle while one tool's output is read and the next one starts.
    { concurrency: availableParallelism() + 1 },
  ).finally(bar.clear);
  for (const [own] of tallies) tally.add(own);
  return tallies.flatMap(([, unit]) => unit);
}

function read(
  { kind, file, folder }: Buildable,
  built: Built,
  tally: Tally,
  isExcluded: (file: string) => boolean,
): Unit | [] {
  if ("unread" in built) {
    const [topic, isNote] = [`${kind} ${built.topic}`, built.topic === "empty"];
    tally.warnOfFile(file, built.unread, { unread: kind, topic, isNote, label: folder });
    return [];
  }
  if ("broken" in built) {
    const at = built.at ?? { file };
    const message = `${at.file}${at.line ? `:${at.line}` : ""}: ${built.broken}`;
    tally.fail(new StatusError("Invalid", message, [], at));
    return [];
  }
  const parts: Part[] = [];
  const isChart = kind === "Helm chart";
  for (const text of built.output.split(/^---[ \t]*(?:#.*)?$/m)) {
    if (PORTLESS.test(text)) continue;
    let place = file;
    try {
      // Helm and Kubernetes let a later key win, and charts often repeat a label.
      const documents = parseDocuments(text, file, LIMITS.offlineBytes, true)
        .map((each): Document => ({ value: each.value, number: 1, lineOf: () => undefined }))
        .map((each) => ({ ...each, ...built.originOf(each, text) }))
        .filter((each) => !isExcluded(each.file));
      place = documents[0]?.file ?? file;
      const manifests = tally.read({ documents, discovered: true });
      tally.keep(manifests);
      parts.push({ ...manifests, file });
    } catch (error) {
      const fault = asFault(error);
      const lack = lackOf(fault, isChart);
      if (!lack) tally.fail(fault);
      else
        tally.warnOfFile(place, `${lack} (${fault.message})`, {
          unread: "built object",
          topic: lack,
        });
    }
  }
  tally.judged.push(`${kind} (${built.tool})`);
  return { name: `${kind} ${folder}`, isRelocatable: isChart, ...merged(parts) };
}

/** Undefined if it is broken, whatever is filled in later. */
function lackOf({ message, causes }: StatusError, isChart: boolean): string | undefined {
  if (/\$[{(A-Z]|\{\{/.test(message)) return "has a variable that is filled in after the build";
  const isAboutPorts = causes.some(
    ({ field, reason }) => /host|nodePort/i.test(field) && reason !== "FieldValueRequired",
  );
  if (isChart) return isAboutPorts ? undefined : "is incomplete with the chart's own values";
  const isPartial =
    causes.length > 0 && causes.every(({ reason }) => reason === "FieldValueRequired");
  return isPartial ? "is incomplete as it is built" : undefined;
}
