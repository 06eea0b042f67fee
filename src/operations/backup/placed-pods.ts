// A backup reads one node after another, and then the directory, while placed pods come, go and move.
// So it may have a pod on two nodes, on a node but not in the directory, or the reverse.

import type { DirectoryEntry } from "../../core/fleet/schema";
import { isBound, keyOf } from "../../core/pod/record";
import { entryOf } from "../../protocol/backup";
import { inParts, type Part } from "./format";

export class PlacedPods {
  /** By name: the node that has the pod under the latest attempt. */
  private readonly latest = new Map<string, { node: string; attempt: number; uid?: string }>();
  private readonly entries = new Map<string, Pick<DirectoryEntry, "node" | "attempt" | "placed">>();
  private readonly nodes = new Set<string>();

  /** Give it every part before `reconcile`. */
  note(part: Part): void {
    if (part.kind !== "Node" && part.kind !== "Entries") return;
    if (part.kind === "Entries") {
      for (const { node, attempt, placed, ...name } of part.entries)
        this.entries.set(keyOf(name), { node, attempt, placed });
      return;
    }
    this.nodes.add(part.name);
    for (const { record } of part.part.pods) {
      const later =
        isBound(record) && record.attempt.number > (this.latest.get(keyOf(record))?.attempt ?? 0);
      if (later)
        this.latest.set(keyOf(record), {
          node: part.name,
          attempt: record.attempt.number,
          uid: record.uid,
        });
    }
  }

  get size(): number {
    return this.latest.size;
  }

  /** The installation may have bound the pod elsewhere since. A successor counts only with `anyVersion`. */
  noteMoved(entry: DirectoryEntry, anyVersion: boolean): void {
    const copy = this.latest.get(keyOf(entry));
    if (
      copy &&
      (anyVersion || copy.uid === entry.uid) &&
      entry.node &&
      entry.node !== copy.node &&
      (entry.attempt ?? 0) > copy.attempt
    )
      this.latest.set(keyOf(entry), { node: "", attempt: 0 });
  }

  /** The same parts, with each placed pod on one node at most, and in the directory if it is on one. */
  async *reconcile(parts: AsyncIterable<Part>): AsyncGenerator<Part> {
    const lacking = new Map<string, DirectoryEntry>();
    for await (const part of parts) {
      if (part.kind !== "Node" && part.kind !== "Entries") {
        yield part;
        continue;
      }
      if (part.kind === "Entries") {
        yield { ...part, entries: part.entries.flatMap((entry) => this.entryFor(entry)) };
        continue;
      }
      const pods = part.part.pods.filter((row) => {
        const { record } = row;
        if (!isBound(record)) return true;
        const copy = { node: part.name, attempt: record.attempt.number };
        if (!isSame(copy, this.latest.get(keyOf(record)))) return false;
        const entry = this.entries.get(keyOf(record));
        if (!isSame(copy, entry))
          lacking.set(keyOf(record), { ...entryOf(row, part.name), placed: entry?.placed });
        return true;
      });
      yield { ...part, part: { ...part.part, pods } };
    }
    for (const entries of inParts([...lacking.values()])) yield { kind: "Entries", entries };
  }

  private entryFor(entry: DirectoryEntry): DirectoryEntry | [] {
    const copy = this.latest.get(keyOf(entry));
    if (copy) return isSame(copy, entry) ? entry : [];
    const moved =
      entry.placed && Object.keys(entry.rejectedBy).length > 0 && this.nodes.has(`${entry.node}`);
    // It left one node before that was read, and came to another after. So it is placed again.
    const displaced = {
      node: undefined,
      attempt: undefined,
      grant: undefined,
      displaced: true,
      dueAt: Date.now(),
    };
    return moved ? { ...entry, ...displaced } : entry;
  }
}

function isSame(
  copy: { node: string; attempt: number },
  other: Pick<DirectoryEntry, "node" | "attempt"> | undefined,
): boolean {
  return copy.node === other?.node && copy.attempt === other.attempt;
}
