// `npm run bench [-- NAME...]`. Exits 1 if a target is missed.

import { cpus, totalmem } from "node:os";
import { crowded, throughput, waking } from "./admission.js";
import { agent } from "./agent.js";
import { allocation } from "./allocation.js";
import { check, repository } from "./check.js";
import { cluster } from "./cluster.js";
import { handover } from "./handover.js";
import { local } from "./local.js";
import { bulk, overload } from "./overload.js";
import { picks, placement } from "./placement.js";
import { ports } from "./ports.js";
import { controllers, rollout } from "./rollout.js";
import { churn, deleted, fleet, isolate } from "./scale.js";
import { start } from "./start.js";
import { worst } from "./worst.js";

const BENCHMARKS = {
  throughput,
  crowded,
  waking,
  fleet,
  isolate,
  churn,
  check,
  repository,
  ports,
  agent,
  local,
  worst,
  overload,
  bulk,
  rollout,
  controllers,
  deleted,
  handover,
  placement,
  picks,
  allocation,
  start,
  cluster,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown)
  throw new Error(`no benchmark ${unknown}; there are ${Object.keys(BENCHMARKS).join(", ")}`);

console.log(
  `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
);
for (const name of names) {
  for (const { what, value, target, met, detail } of await BENCHMARKS[name]()) {
    console.log(
      `${target ? `${met ? "met   " : "MISSED"}` : "      "} ${what}: ${value.toFixed(2)}${target ? ` (${target})` : ""}; ${detail}`,
    );
    if (target && !met) process.exitCode = 1;
  }
}
