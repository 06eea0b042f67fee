// `rollout history`.

import { collect, type WorkloadRevision } from "../client";
import { connect } from "../host/connect";
import { EXIT } from "../host/errors";
import { printJson, printTable } from "../host/terminal";
import { workloadName } from "../operations/rollout";
import { ago, type Column, toRows, yesOrNo } from "./columns";

export async function history(
  words: string[],
  { namespace, output }: { namespace: string; output: string },
): Promise<number> {
  const items = await collect(connect().revisions(workloadName(words, namespace)));
  const columns: Column<WorkloadRevision>[] = [
    ["REVISION", ({ revision }) => `${revision}`],
    ["VERSION", (each) => `${each.version}${each === items[0] ? " (current)" : ""}`],
    ["SERVED", ({ served }) => yesOrNo(served)],
    ["IMAGES", ({ images }) => images.join(",")],
    ["AGE", ({ createdAt }) => ago(createdAt)],
    ["CHANGE-CAUSE", ({ cause }) => cause],
  ];
  if (output === "json") printJson({ apiVersion: "v1", kind: "RevisionList", metadata: {}, items });
  else printTable(toRows(columns, items.toReversed()));
  return EXIT.fine;
}
