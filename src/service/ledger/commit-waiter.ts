import type { Commit } from "./stored-ledger";

/** Lets a write that cannot be decided yet wait for the commit that changes that. */
export class CommitWaiter {
  private readonly listeners = new Set<(commit: Commit) => void>();

  noteCommit(commit: Commit): void {
    for (const listener of this.listeners) listener(commit);
  }

  /** False if no such commit has come by the deadline. */
  until(isAwaited: (commit: Commit) => boolean, deadline: number): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (hasCome: boolean): void => {
        clearTimeout(timer);
        this.listeners.delete(listener);
        resolve(hasCome);
      };
      const listener = (commit: Commit): void => void (isAwaited(commit) && end(true));
      const timer = setTimeout(() => end(false), deadline - Date.now());
      this.listeners.add(listener);
    });
  }
}
