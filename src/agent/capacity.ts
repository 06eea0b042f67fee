// What the host has to offer: as much of the machine as its kubelet would grant.

import { cpus, totalmem } from "node:os";
import { at, type JsonObject } from "../core/json";
import { parseMilli } from "../core/quantity";

/** Without `config`, the host has no kubelet. One that says nothing has a kubelet's defaults. */
export function allocatableOf(config: JsonObject | undefined): Record<string, string> {
  const [cores, memory] = [cpus().length, totalmem()];
  if (!config) return { cpu: `${cores}`, memory: `${memory}` };
  const {
    kubeReserved,
    systemReserved,
    evictionHard,
    mergeDefaultEvictionSettings,
    maxPods,
    podsPerCore,
    reservedSystemCPUs,
  } = config;
  const milli = (amount: unknown): number => Number(parseMilli(`${amount ?? 0}`) ?? 0);
  const reserved = (name: string): number =>
    milli(at(kubeReserved, name)) + milli(at(systemReserved, name));
  const threshold = `${at(evictionHard, "memory.available") ?? (evictionHard && !mergeDefaultEvictionSettings ? 0 : "100Mi")}`;
  const forEviction = threshold.endsWith("%")
    ? ((Number.parseFloat(threshold) % 100) * memory) / 100
    : milli(threshold) / 1000;
  const ownCores = `${reservedSystemCPUs ?? ""}`.split(",").reduce((sum, range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return range ? sum + last - first + 1 : sum;
  }, 0);
  return {
    cpu: `${Math.max(0, 1000 * cores - (1000 * ownCores || reserved("cpu")))}m`,
    memory: `${Math.max(0, Math.floor(memory - reserved("memory") / 1000 - forEviction))}`,
    pods: `${Math.min(Number(maxPods) || 110, Number(podsPerCore) * cores || Number.POSITIVE_INFINITY)}`,
  };
}
