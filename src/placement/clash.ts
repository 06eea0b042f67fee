// The view knows only that a port is taken. When no node takes a pod, one of them is asked by whom.

import { describeClaim, overlap } from "../core/ports/claim";
import { describeHold } from "../core/rules/host-ports";
import type { Claim, Holder } from "../core/values";
import type { Fleet } from "./fleet";

export interface Clash {
  node: string;
  claims: Claim[];
}

export interface Named {
  holder: Holder;
  sentence: string;
}

export async function nameHolder(
  { findHolder }: Pick<Fleet, "findHolder">,
  { node, claims }: Clash,
): Promise<Named | undefined> {
  const held = await findHolder(node, claims).catch(() => undefined);
  if (!held) return undefined;
  const [shared = held] = claims.flatMap((claim) => overlap(held, claim) ?? []);
  const sentence = `host port ${describeClaim(shared)} on ${node} is ${describeHold(held.holder)}`;
  return { holder: held.holder, sentence };
}
