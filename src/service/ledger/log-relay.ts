// Passes a pod's log from its host's agent to a caller, one piece at a time, and keeps none of it.

/// <reference lib="es2024.promise" />

import { badRequest, type StatusError, withCause } from "../../core/errors";
import { jsonOrNothing } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { printableLines } from "../../core/text";
import { TIMINGS } from "../../core/timings";
import { type FromAgent, fromAgentSchema, type LogQuery, type ToAgent } from "../../protocol/agent";
import type { Caller } from "./stored-ledger";

interface Session {
  agent: WebSocket;
  caller: Caller;
  hear(message: Omit<FromAgent, "id">): void;
}

const encoder = new TextEncoder();

export function tellAgent(agent: WebSocket, message: ToAgent): void {
  if (agent.readyState === WebSocket.READY_STATE_OPEN) agent.send(JSON.stringify(message));
}

export class LogRelay {
  /** The oldest first. */
  private readonly sessions = new Map<string, Session>();

  async open(
    agent: WebSocket | undefined,
    caller: Caller,
    uid: string,
    query: LogQuery,
  ): Promise<ReadableStream> {
    const away = (why: string): StatusError =>
      withCause("ServiceUnavailable", "NoAgent", `the agent of node ${caller.node} ${why}`);
    if (!agent) throw away("is not connected; logs need portledger agent --kubelet on the host");
    // A caller that has left is noticed only when its log next has a line.
    const [oldest] = this.sessions.keys();
    if (oldest && this.sessions.size >= LIMITS.logsPerNode) this.end(oldest, "it made room");

    const id = crypto.randomUUID();
    const { readable, writable } = new IdentityTransformStream();
    const writer = writable.getWriter();
    const opened = Promise.withResolvers<void>();
    const endIn = (ms: number): number => setTimeout(() => this.end(id, "time is up"), ms);
    const unanswered = setTimeout(() => {
      opened.reject(away("does not answer"));
      this.end(id, "no answer");
    }, TIMINGS.logOpening);
    const timer = endIn(Math.min(TIMINGS.log, (caller.expiresAt ?? Infinity) - Date.now()));
    let [bytes, isWriting] = [0, false];
    const hear: Session["hear"] = ({ text, error }) => {
      clearTimeout(unanswered);
      if (text === undefined) {
        this.sessions.delete(id);
        clearTimeout(timer);
        opened.reject(badRequest(`node ${caller.node} gives no log: ${error}`));
        (error ? writer.abort(new Error(error)) : writer.close()).catch(() => {});
        return;
      }
      opened.resolve();
      bytes += text.length;
      if (isWriting || (!query.follow && bytes > LIMITS.logBytes)) return this.end(id, "too much");
      isWriting = true;
      writer.write(encoder.encode(printableLines(text))).then(
        () => {
          isWriting = false;
          tellAgent(agent, { type: "more", id });
        },
        () => this.end(id, "its caller has left"),
      );
    };
    this.sessions.set(id, { agent, caller, hear });
    tellAgent(agent, { type: "log", id, uid, query });
    await opened.promise;
    return readable;
  }

  hear(agent: WebSocket, message: string): void {
    const { data } = fromAgentSchema.safeParse(jsonOrNothing(message));
    const session = data && this.sessions.get(data.id);
    if (data && session?.agent === agent) session.hear(data);
    else if (data?.text !== undefined) tellAgent(agent, { type: "cancel", id: data.id });
  }

  endWhere(test: (session: Session) => boolean): void {
    for (const [id, session] of this.sessions) if (test(session)) this.end(id, "it was cut off");
  }

  private end(id: string, error: string): void {
    const session = this.sessions.get(id);
    if (session) tellAgent(session.agent, { type: "cancel", id });
    session?.hear({ error });
  }
}
