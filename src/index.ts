// The Worker, and the package export `portledger/worker`. The dashboard is part of its bundle, so it
// is the same wherever that runs. The types name nothing of the inside, which callers cannot use.
import type { DurableObject } from "cloudflare:workers";
import script from "../dist/page/app.js.txt";
import page from "../dist/page/index.html.txt";
import style from "../dist/page/style.css.txt";
import type { DURABLE_OBJECTS, SECRETS } from "./protocol/bindings";
import { PodDirectory as PodDirectoryObject } from "./service/directory/pod-directory";
import { createApp, underPath } from "./service/http/app";
import { FleetIndex as FleetIndexObject } from "./service/index/fleet-index";
import { NodeLedger as NodeLedgerObject } from "./service/ledger/node-ledger";

/** The bindings that the handler and the classes need. Others beside them do no harm. */
export type Env = Record<keyof typeof DURABLE_OBJECTS, Pick<DurableObjectNamespace, "idFromName">> &
  Partial<Record<(typeof SECRETS)[number] | "PORTLEDGER_LOCATION", string>>;

export interface Handler {
  fetch(request: Request, env: Env, context?: ExecutionContext): Response | Promise<Response>;
}

export interface WorkerOptions {
  /** Where the API and the dashboard are, such as `/ports`. Any other path is a 404. */
  basePath?: string;
}

export function createWorker({ basePath = "" }: WorkerOptions = {}): Handler {
  const base = basePath.replace(/^\/*/, "/").replace(/\/+$/, "");
  if (!/^(\/(?!\.+(\/|$))[\w.~-]+)*$/.test(base))
    throw new TypeError(
      `basePath must be a plain path such as /ports, not ${JSON.stringify(basePath)}`,
    );
  const app = createApp({ page, script, style }, base);
  return (base ? underPath(base, app) : app) as unknown as Handler;
}

type ObjectClass = new (state: DurableObjectState, env: Env) => DurableObject<Env>;

export type NodeLedger = DurableObject<Env>;
export const NodeLedger = NodeLedgerObject as unknown as ObjectClass;
export type FleetIndex = DurableObject<Env>;
export const FleetIndex = FleetIndexObject as unknown as ObjectClass;
export type PodDirectory = DurableObject<Env>;
export const PodDirectory = PodDirectoryObject as unknown as ObjectClass;

const handler: Handler = createWorker();
export default handler;
