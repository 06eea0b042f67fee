import { DurableObject } from "cloudflare:workers";
import type { Env } from "./env";
import { isUnderWay } from "./rpc/liveness";

/** What the three classes share. */
export class StoredObject extends DurableObject<Env> {
  ping(tryId: string): boolean {
    return isUnderWay(tryId);
  }

  /** For an object whose tables cannot be read. It ends the object, so the call itself fails. */
  async wipe(): Promise<void> {
    await this.ctx.storage.deleteAll();
    await this.ctx.storage.sync();
    this.ctx.abort("its storage was wiped");
  }
}

/**
 * A blank object is new or lost, and answers nothing before `open` has found out which.
 * Calls and alarms wait for the same try, and a try that fails is not remembered.
 */
export function opener<T>(
  open: () => Promise<T>,
  validMs = Number.POSITIVE_INFINITY,
): () => Promise<T> {
  let opened: Promise<T> | undefined;
  let since = 0;
  return () => {
    if (!opened || Math.abs(Date.now() - since) >= validMs)
      [opened, since] = [undefined, Date.now()];
    opened ??= open().catch((error) => {
      opened = undefined;
      throw error;
    });
    return opened;
  };
}

export function shardNumberOf({ id }: DurableObjectState): number {
  if (!id.name) throw new Error("this runtime does not tell an object its name");
  return Number(id.name);
}
