// Notices a lost or damaged ledger that nobody calls. Opening a ledger costs, so each look reads only
// the files' headers, and opens those that seem wrong. The others are read through in turn.

import { hasCause, StatusError } from "../../core/errors";
import { aboutNode, type Finding } from "../../core/fleet/problems";
import { plural, timestamp } from "../../core/text";
import { ALL_SHARDS } from "../../placement/shards";
import { settlesWithin } from "../rpc/liveness";

export interface ChecksWorld {
  /** Absent where there are none. */
  files?: {
    /** Those whose files are missing or cannot be databases. */
    suspectsAmong(nodes: readonly string[]): Promise<string[]>;
    lacksFile(node: string): Promise<boolean>;
  };
  /** Throws if the node's ledger does not answer. */
  inspect(node: string): Promise<void>;
}

interface Check {
  at: number;
  finding?: Finding;
}

const LOOK_MS = 1_000;
const PATIENCE_MS = 400;
const RECHECK_MS = 10_000;
/** In a large fleet, so that it comes to two ledgers a second. */
const RECHECK_MS_PER_NODE = 500;
const AT_ONCE = 3;
const PAUSE_MS = 100;

/** By node. A shard sleeps between two looks, so these are kept in its isolate. */
const checks = new Map<string, Check>();
const doubted = new Set<string>();

export class LedgerChecks {
  private look: { at: number; done: Promise<unknown> } | undefined;
  private turn: Promise<void> | undefined;

  constructor(private readonly world: ChecksWorld) {}

  noteHeard(node: string, exists: boolean): void {
    doubted.delete(node);
    if (exists) checks.set(node, { at: Date.now() });
    else checks.delete(node);
  }

  doubt(node: string): void {
    doubted.add(node);
    this.look = undefined;
  }

  findingOn(node: string): Finding | undefined {
    return checks.get(node)?.finding;
  }

  /** Those of which this process knows nothing yet. */
  unchecked(nodes: readonly string[]): string[] {
    return nodes.filter((node) => doubted.has(node) || (this.world.files && !checks.has(node)));
  }

  /** What takes longer goes on afterwards. */
  async run(nodes: readonly string[]): Promise<void> {
    if (!this.look || ageOf(this.look) >= LOOK_MS)
      this.look = { at: Date.now(), done: this.lookAt(nodes) };
    await this.look.done;
  }

  private async lookAt(nodes: readonly string[]): Promise<void> {
    const { files } = this.world;
    const suspects = new Set(await files?.suspectsAmong(nodes).catch(() => []));
    const isUrgent = (node: string): boolean => {
      const check = checks.get(node);
      return check?.finding ? ageOf(check) >= RECHECK_MS : suspects.has(node) || doubted.has(node);
    };
    const urgent = new Set(nodes.filter(isUrgent));
    const everyMs = Math.max(RECHECK_MS, RECHECK_MS_PER_NODE * nodes.length * ALL_SHARDS.length);
    const due = (files ? nodes : [])
      .filter((node) => !urgent.has(node) && ageOf(checks.get(node)) >= everyMs)
      .sort((a, b) => Number(checks.has(a)) - Number(checks.has(b)));
    const isSmall = due.length <= AT_ONCE;
    if (!isSmall)
      this.turn ??= this.checkEach(due, suspects, PAUSE_MS).finally(() => {
        this.turn = undefined;
      });
    const atOnce = [...urgent, ...(isSmall ? due : [])];
    await settlesWithin(PATIENCE_MS, this.checkEach(atOnce, suspects, 0));
  }

  private async checkEach(
    nodes: readonly string[],
    suspects: Set<string>,
    pauseMs: number,
  ): Promise<void> {
    const { inspect, files } = this.world;
    for (const node of nodes) {
      if (pauseMs) await scheduler.wait(pauseMs);
      const before = checks.get(node);
      const since = before?.finding?.since ?? timestamp(Date.now());
      const finding = await inspect(node)
        .then(async () =>
          suspects.has(node) && (await files?.lacksFile(node)) ? unlinked(node, since) : undefined,
        )
        .catch((error) => findingOf(node, error, since));
      doubted.delete(node);
      // It may have been mended, or deleted, meanwhile.
      if (checks.get(node) === before) checks.set(node, { at: Date.now(), finding });
    }
  }
}

/** A clock may go back. */
function ageOf(event: { at: number } | undefined): number {
  return Math.abs(Date.now() - (event?.at ?? 0));
}

/** An open file outlives its name, so this ledger can still be saved. */
function unlinked(node: string, since: string): Finding {
  return {
    ...{ reason: "NodeLost", object: aboutNode(node), since },
    message: `the file of node ${node} was removed while in use, so its ledger is lost once it is idle`,
    advice: `run portledger export BACKUP at once, restart the service, and run portledger import BACKUP --node ${node}`,
  };
}

function findingOf(node: string, error: unknown, since: string): Finding {
  const about = { object: aboutNode(node), since };
  const remove = `portledger delete node ${node} --force`;
  const restore = `portledger import BACKUP --node ${node}`;
  if (hasCause(error, "LedgerLost"))
    return {
      ...{ reason: "NodeLost", ...about },
      message: `the ledger of node ${node} is lost, so the node grants nothing`,
      advice: `restore it with ${restore}, or give it up with ${remove}`,
    };
  if (hasCause(error, "ObjectFailed"))
    return {
      ...{ reason: "NodeDamaged", ...about },
      message: `the ledger of node ${node} is damaged and cannot be read, so the node cannot be relied on`,
      advice: `throw it away with ${remove}, and restore it with ${restore}`,
    };
  return {
    ...{ reason: "Unanswered", ...about },
    message: error instanceof StatusError ? error.message : `node ${node} does not answer`,
    advice: "ask again, and see the service's log if it lasts",
  };
}

export function uncheckedFinding(count: number): Finding {
  return {
    ...{ reason: "Unchecked", object: { kind: "Service", name: "ledgers" } },
    message: `the ledgers of ${plural(count, "node")} have yet to be checked since the service started`,
    advice: "ask again in some seconds",
  };
}
