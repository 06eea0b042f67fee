import { Client } from "portledger/client";
import { check, type Decision } from "portledger/core";

const clash = 'services: {a: {image: a, ports: ["80:80"]}, b: {image: b, ports: ["80:80"]}}';

export async function use(url: string, token: string): Promise<void> {
  const decisions: Decision[] = [
    check(clash),
    await new Client({ url, token }).admit("vm-1", clash),
  ];
  for (const { results } of decisions) {
    // @ts-expect-error The types are real ones.
    results[1].reason satisfies number;
    if (results[1].reason !== "HostPortConflict") throw new Error(JSON.stringify(results));
  }
}
