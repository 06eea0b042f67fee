// Cloudflare's limits that local workerd lacks, for every test that runs inside it. workerd itself
// refuses a message of over 32 MiB.

import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { AsyncLocalStorage } from "node:async_hooks";
import { afterEach, expect } from "vitest";
import worker, { FleetIndex, NodeLedger, PodDirectory } from "./worker";

const MOST = { rowBytes: 2_000_000, calls: 10_000, logBytes: 256_000 };
const invocation = new AsyncLocalStorage();
const size = (value) => new TextEncoder().encode(`${value}`).length;

// Kept on the global object, since the patches below outlast a test file's modules.
globalThis.cloudflareLimits ??= { broken: new Set(), invocation };
export const limits = globalThis.cloudflareLimits;

function count(what, amount) {
  const used = limits.invocation.getStore();
  if (!used) return;
  used[what] += amount;
  if (used[what] > MOST[what]) limits.broken.add(what);
}

function wrap(owner, name, around) {
  const real = owner[name];
  if (real.limited) return;
  owner[name] = Object.assign(
    function (...args) {
      return around(() => real.apply(this, args), args);
    },
    { limited: true },
  );
}

export const asOneRequest = (run) => limits.invocation.run({ calls: 0, logBytes: 0 }, run);

wrap(worker, "fetch", asOneRequest);
for (const { prototype } of [NodeLedger, FleetIndex, PodDirectory]) {
  for (const name of Object.getOwnPropertyNames(prototype))
    if (name !== "constructor") wrap(prototype, name, asOneRequest);
}
wrap(Object.getPrototypeOf(env.NODE_LEDGER), "getByName", (real) => {
  count("calls", 1);
  return real();
});
for (const level of ["warn", "error"])
  wrap(console, level, (real, [line]) => {
    count("logBytes", size(line));
    return real();
  });
await runInDurableObject(env.POD_DIRECTORY.getByName("limits"), (_, { storage }) =>
  wrap(Object.getPrototypeOf(storage.sql), "exec", (real, [, ...values]) => {
    const long = values.filter((value) => value?.length > 10_000);
    if (long.reduce((sum, value) => sum + size(value), 0) > MOST.rowBytes)
      limits.broken.add("rowBytes");
    return real();
  }),
);

afterEach(() => {
  const broken = [...limits.broken];
  limits.broken.clear();
  expect(broken, "limits of Cloudflare that were passed").toEqual([]);
});
