import { hasCause } from "../../core/errors";
import { TIMINGS } from "../../core/timings";
import type { Commit } from "./stored-ledger";

/**
 * A scheduler binds a pod within milliseconds of its predecessor's end, which may be before kube-sync
 * has told of that. So a refusal that such news could lift is put off, and tried again at each release.
 */
export class News {
  private readonly waiting = new Set<() => void>();

  noteCommit({ changes }: Commit): void {
    if (!changes.some(({ kind }) => kind === "podRemoved" || kind === "nodeRemoved")) return;
    for (const wake of this.waiting) wake();
  }

  /** Each try decides afresh and in one step. The last is not `patient`, and so has a verdict. */
  async awaitedBy<T>(decide: (patient: boolean) => Promise<T>): Promise<T> {
    let [patient, wake] = [true, (): void => {}];
    const listener = (): void => wake();
    const timer = setTimeout(() => {
      patient = false;
      wake();
    }, TIMINGS.releaseWait);
    this.waiting.add(listener);
    try {
      for (;;) {
        // Before the try, so that no news falls between the two.
        const news = new Promise<void>((resolve) => {
          wake = resolve;
        });
        try {
          return await decide(patient);
        } catch (error) {
          if (!hasCause(error, "ReleaseExpected")) throw error;
        }
        await news;
      }
    } finally {
      clearTimeout(timer);
      this.waiting.delete(listener);
    }
  }
}
