import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { ifPossible } from "./errors";

/** Of the interface with the default route. */
export function hostAddress(): string | undefined {
  const routes = ifPossible(() => readFileSync("/proc/net/route", "utf8")) ?? "";
  const [, device = ""] = /^(\S+)\s+00000000\s/m.exec(routes) ?? [];
  const all = ifPossible(networkInterfaces) ?? {};
  const usable = [...(all[device] ?? []), ...Object.values(all).flat()].filter(
    (each) => each && !each.internal && !each.scopeid,
  );
  return (usable.find((each) => each?.family === "IPv4") ?? usable[0])?.address;
}
