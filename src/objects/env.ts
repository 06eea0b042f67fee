import type { Answer } from "./answer";
import { call } from "./call";
import type { NodeLedger } from "./ledger/node-ledger";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
}

/** An object's methods as a stub offers them: the same arguments, and the answer promised. */
export type Remote<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer Args) => infer Returned
    ? (...args: Args) => PromiseLike<Awaited<Returned>>
    : never;
};

export function onLedger<T>(
  env: Env,
  node: string,
  invoke: (ledger: Remote<NodeLedger>) => PromiseLike<Answer<T>>,
  repeatable = false,
): Promise<T> {
  const stub = (): Remote<NodeLedger> =>
    env.NODE_LEDGER.getByName(node) as unknown as Remote<NodeLedger>;
  return call(`the ledger of node ${node}`, () => invoke(stub()), repeatable);
}
