import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { collect } from "../../client/client";
import { ApiError, isBadNode } from "../../client/errors";
import { Transport } from "../../client/transport";
import type { DirectoryEntry } from "../../core/fleet/schema";
import { abridge, plural, printable } from "../../core/text";
import { connect, connection } from "../../host/connect";
import { EXIT, UsageError } from "../../host/errors";
import { complain, print, progress } from "../../host/terminal";
import type { List, TokenRecord } from "../../protocol/schemas";
import { Differences } from "./differences";
import { fromFile, type Part } from "./format";
import { PlacedPods } from "./placed-pods";

interface ImportFlags {
  file?: string;
  node?: string[];
  overwrite?: boolean;
  dryRun?: boolean;
}

const PATHS = {
  Entries: "pods",
  Workloads: "workloads",
  Configs: "configs",
  Tokens: "tokens",
  Tombstones: "tombstones",
} as const;

export async function importAll(given: string | undefined, flags: ImportFlags): Promise<number> {
  const file = given ?? flags.file ?? "-";
  if (file === "-" && process.stdin.isTTY)
    throw new UsageError("name a backup file, or pipe one in");
  if (file !== "-" && !statSync(file, { throwIfNoEntry: false })?.isFIFO())
    return importFile(file, file, flags);
  // It is read three times, which a pipe cannot be.
  const folder = mkdtempSync(join(tmpdir(), "portledger-"));
  try {
    await pipeline(
      file === "-" ? process.stdin : createReadStream(file),
      createWriteStream(join(folder, "backup")),
    );
    return await importFile(join(folder, "backup"), "the input", flags);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The whole file is checked, and then tried against the service, before anything is written. */
async function importFile(
  path: string,
  shownAs: string,
  { overwrite, dryRun, node }: ImportFlags,
): Promise<number> {
  const transport = new Transport({ ...connection(), timeoutMs: 120_000 });
  const send = (part: Part, trial: boolean): Promise<{ pods: number; warnings?: string[] }> =>
    part.kind === "Node"
      ? transport.send(
          "POST /v1/backup/nodes/{node}",
          { node: part.name },
          { overwrite, dryRun: trial },
          part.part,
        )
      : transport.send(
          `POST /v1/backup/${PATHS[part.kind]}`,
          {},
          { overwrite, dryRun: trial },
          { ...part, kind: undefined },
        );

  const only = node && new Set(node.map((name) => name.toLowerCase()));
  const [placed, differences] = [new PlacedPods(), new Differences()];
  const read = (): AsyncIterable<Part> =>
    placed.reconcile(confinedTo(only, fromFile(path, shownAs)));
  let [parts, total, workloads] = [0, 0, 0];
  const nodes = new Set<string>();
  const tokens: TokenRecord[] = [];
  let madeAt = "it was made";
  const dated = fromFile(path, shownAs, ({ createdAt }) => {
    madeAt = createdAt ?? madeAt;
  });
  for await (const part of confinedTo(only, dated)) {
    parts++;
    if (part.kind === "Tokens") tokens.push(...part.tokens);
    placed.note(part);
    differences.note(part);
    if (part.kind === "Workloads") workloads += part.workloads.length;
    if (part.kind === "Node") total += part.part.pods.length;
    if (part.kind === "Node" && part.part.node) nodes.add(part.name);
  }
  const absent = [...(only ?? [])].filter((name) => !nodes.has(name));
  if (absent.length > 0) throw new UsageError(`${shownAs} has no node ${absent.join(", ")}`);
  // A damaged index is no reason to refuse what may repair it.
  await differences.compare(connect(), only).catch((error) => {
    if (!isBadNode(error)) throw error;
    complain("warning", `the backup was not compared with the hosts: ${error.message}`);
  });
  for (const line of differences.lines) print(printable(line));
  for await (const { items } of placed.size > 0
    ? transport.pages<List<DirectoryEntry>, "GET /v1/backup/pods">("GET /v1/backup/pods", {})
    : [])
    for (const entry of items)
      placed.noteMoved(entry, only !== undefined || differences.running.has(entry.uid));

  let clashes = 0;
  const checking = progress("checking parts", parts);
  for await (const part of read()) {
    const tried = await send(part, true).catch((error) => {
      if (!(error instanceof ApiError && error.status.code === 409)) throw error;
      complain("refused", error.message);
      clashes++;
    });
    for (const warning of tried?.warnings ?? []) complain("warning", warning);
    checking.step();
  }
  if (clashes === 0) await warnOfRevocations(madeAt, tokens, dryRun);
  if (clashes > 0 || dryRun) {
    print(
      clashes > 0
        ? `nothing was imported${only ? "" : "; to import one node alone, pass --node"}`
        : `${plural(nodes.size, "node")} can be imported${differences.lines.length > 0 ? `, with ${plural(differences.lines.length, "difference")} from the hosts` : ""} (dry run)`,
    );
    return clashes > 0 ? EXIT.refused : EXIT.fine;
  }

  let pods = 0;
  const writing = progress("importing parts", parts);
  for await (const part of read()) {
    const written = await send(part, false).catch((error) => {
      complain("warning", "the import is partly done; running it again completes it");
      throw error;
    });
    if (part.kind === "Node") pods += written.pods;
    writing.step();
  }
  const here = total > pods ? `; ${total - pods} more needed no change` : "";
  print(
    `imported ${plural(nodes.size, "node")} with ${plural(pods, "pod")}${workloads > 0 ? `, and ${plural(workloads, "workload")}` : ""}${here}`,
  );
  return EXIT.fine;
}

/** A backup cannot know what was revoked after it. The installation knows that only of tokens that it lists. */
async function warnOfRevocations(
  madeAt: string,
  tokens: readonly TokenRecord[],
  onlyOfListed = false,
): Promise<void> {
  const listed = new Set((await collect(connect().tokens()).catch(() => [])).map(({ id }) => id));
  const valid = tokens
    .filter(({ id, revokedAt }) => !revokedAt && !listed.has(id))
    .map(({ id, name, role, node }) => `${id} (${[name, role, node].filter(Boolean).join(", ")})`);
  if (onlyOfListed && valid.length === 0) return;
  const which =
    valid.length > 0 ? `. These tokens were valid then, and are now: ${abridge(valid, 50)}` : "";
  complain(
    "warning",
    `the backup lacks what was revoked after ${madeAt}; if that data was lost, repeat it with portledger token revoke ID, --node or --role${which}`,
  );
}

async function* confinedTo(
  nodes: ReadonlySet<string> | undefined,
  parts: AsyncIterable<Part>,
): AsyncGenerator<Part> {
  const wanted = (name = ""): boolean => nodes?.has(name) ?? true;
  for await (const part of parts) {
    if (part.kind === "Entries")
      yield { ...part, entries: part.entries.filter(({ node }) => wanted(node)) };
    else if (part.kind === "Node" ? wanted(part.name) : !nodes) yield part;
  }
}
