// `ls` and `env`.

import { describeRange, rangeOf } from "../core/ports/claim";
import { EXIT } from "../host/errors";
import { connectOrStart } from "../host/private-service";
import { print, printJson, printTable, shellQuote, tell } from "../host/terminal";
import { type Entry, listEntries } from "../local/checkouts";
import { checkoutVariables } from "../local/env";
import { exportMark, undoExports } from "../local/exports";
import { Machine } from "../local/machine";
import { type Column, toRows } from "./columns";

const COLUMNS: Column<Entry>[] = [
  ["FOLDER", ({ folder }) => folder],
  ["BRANCH", ({ branch }) => branch],
  ["WHAT", ({ kind, name }) => `${kind} ${name.slice(0, 60)}`],
  [
    "PORTS",
    ({ ports }) =>
      [...new Set(ports.map((port) => `${port.name}=${describeRange(rangeOf(port))}`))].join(","),
  ],
  ["STATE", ({ state }) => state],
];

export async function ls({ node, output }: { node: string; output: string }): Promise<number> {
  const { client } = await connectOrStart();
  const items = await listEntries(await new Machine(client, node).survey());
  if (output === "json") printJson({ apiVersion: "v1", kind: "CheckoutList", metadata: {}, items });
  else if (items.length > 0) printTable(toRows(COLUMNS, items));
  else tell("Nothing has ports here yet; portledger run and portledger compose give some.");
  return EXIT.fine;
}

export async function env({
  output,
  projectName,
}: {
  output: string;
  projectName?: string;
}): Promise<number> {
  const undone = undoExports();
  const connection = await connectOrStart();
  const variables = exportMark(await checkoutVariables(connection, projectName));
  if (Object.keys(variables).length === 0)
    tell("note: there is no Compose project here, and so no variable to set");
  if (output === "json") printJson(variables);
  else if (output === "dotenv")
    for (const [name, value] of Object.entries(variables)) print(`${name}=${dotenvQuote(value)}`);
  else
    for (const name of new Set([...undone, ...Object.keys(variables)])) {
      const value = variables[name] ?? process.env[name];
      print(value === undefined ? `unset ${name}` : `export ${name}=${shellQuote(value)}`);
    }
  return EXIT.fine;
}

/** Single quotes where they will do, since only those mean the same to every reader. */
function dotenvQuote(value: string): string {
  if (!/['\n\\]/.test(value)) return shellQuote(value);
  return `"${value.replace(/[\\"$]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}
