import type { Role } from "../core/answers";
import { type Remote, remote } from "./call";
import type { NodeLedger } from "./ledger/node-ledger";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
}

/** Who calls on which ledger. The ledger checks it, so that revocation costs no extra call. */
export interface Visit {
  node: string;
  role: Role;
  /** Of a node token. */
  epoch?: number;
  expiresAt?: number;
}

export function ledgerOf(env: Env, visit: Visit, repeatable = false): Remote<NodeLedger, [Visit]> {
  const stub = (): object => env.NODE_LEDGER.getByName(visit.node);
  return remote(`the ledger of node ${visit.node}`, stub, [visit], repeatable);
}
