import { LIMITS } from "../core/limits";
import { reasonOf } from "../host/errors";
import type { FromAgent, LogQuery, ToAgent } from "../protocol/agent";
import type { Kubelet } from "./kubelet";

interface Session {
  cancel: AbortController;
  more?: () => void;
}

/** Reads a kubelet's logs no faster than their callers do. */
export class LogSender {
  private readonly sessions = new Map<string, Session>();

  constructor(
    private readonly kubelet: Kubelet | undefined,
    private readonly send: (message: FromAgent) => void,
  ) {}

  hear(message: Extract<ToAgent, { id: string }>): void {
    if (message.type === "log") return void this.pass(message.id, message.uid, message.query);
    const session = this.sessions.get(message.id);
    if (message.type === "cancel") session?.cancel.abort();
    session?.more?.();
  }

  cancelAll(): void {
    for (const id of this.sessions.keys()) this.hear({ type: "cancel", id });
  }

  private async pass(id: string, uid: string, query: LogQuery): Promise<void> {
    const session: Session = { cancel: new AbortController() };
    const { signal } = session.cancel;
    const piece = (text: string): Promise<void> =>
      new Promise((more) => {
        signal.throwIfAborted();
        session.more = more;
        this.send({ id, text });
      });
    this.sessions.set(id, session);
    try {
      if (!this.kubelet) throw new Error("its agent runs without --kubelet");
      const log = await this.kubelet.log(uid, query, signal);
      await piece("");
      for await (const text of log.setEncoding("utf8"))
        for (const [part] of `${text}`.matchAll(PIECE)) await piece(part);
      this.send({ id });
    } catch (error) {
      if (!signal.aborted) this.send({ id, error: reasonOf(error).slice(0, 500) });
    } finally {
      session.cancel.abort();
      this.sessions.delete(id);
    }
  }
}

/** Whole characters, each of which may be two units long. */
const PIECE = new RegExp(`.{1,${LIMITS.logPieceBytes / 2}}`, "gsu");
