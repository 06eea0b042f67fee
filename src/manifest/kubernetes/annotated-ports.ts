// What the annotations of an existing pod claim. Kubernetes lets any text through, so a fault is a
// warning, and claims nothing.

import { isOverBudget, spend } from "../../core/budget";
import { StatusError } from "../../core/errors";
import type { JsonObject } from "../../core/json";
import { Location } from "../../core/location";
import type { PortPick } from "../../core/pod/schema";
import { LAST_PORT } from "../../core/ports/claim";
import { claimsOfPick } from "../../core/ports/pick";
import { abridge, quote } from "../../core/text";
import type { Claim } from "../../core/values";
import { PORTS_ANNOTATION } from "./pod-schema";
import { fixedClaims, type PortRequest, parseAnnotation, readPortRequests } from "./port-requests";

/** Followed by a pick's name, it has the first port that was picked. */
export const PICKED_ANNOTATION = "portledger/port-";
/** Names the pick that was made for a pod before it had a uid. */
export const TICKET_ANNOTATION = "portledger/ticket";

const LOOKS_LIKE_OURS = /^portledger(?!\/(ports|port-.+|ticket|steered|kind|file|run|checkout)$)/i;
const NOWHERE = Location.of(null);

export interface Annotated {
  /** Its fixed requests, and the picks that have their numbers. */
  claims: Claim[];
  /** Those that have none yet. */
  picks: PortPick[];
  warnings: string[];
}

/** Anybody may write an annotation, so it claims only the ports that the pod `canBind`. */
export function annotatedPorts(
  annotations: JsonObject,
  canBind: (claim: Claim) => boolean,
): Annotated {
  const warnings = Object.keys(annotations)
    .filter((key) => LOOKS_LIKE_OURS.test(key))
    .slice(0, 5)
    .map((key) => `the annotation ${quote(key)} means nothing; is ${PORTS_ANNOTATION} meant?`);
  const [claims, picks]: [Claim[], PortPick[]] = [[], []];
  for (const request of requestsIn(annotations[PORTS_ANNOTATION], warnings)) {
    const { hostPort, where: _, ...pick } = request;
    const first = Number(annotations[PICKED_ANNOTATION + pick.name]);
    const picked = fits(pick, first) ? claimsOfPick(pick, first) : [];
    const own = hostPort ? fixedClaims(request).map(({ claim }) => claim) : picked;
    if (own.length > 0 && own.every(canBind)) claims.push(...own);
    else if (!hostPort) picks.push(pick);
    else
      warnings.push(
        `${PORTS_ANNOTATION}: ${pick.name} claims no port without hostNetwork: true; declare it as a container's hostPort`,
      );
  }
  return { claims, picks, warnings };
}

/** With or without their numbers. */
export function picksIn(annotations: JsonObject): PortPick[] {
  return requestsIn(annotations[PORTS_ANNOTATION], []).flatMap(({ hostPort, where: _, ...pick }) =>
    hostPort ? [] : pick,
  );
}

/** The picks of a pod that a ledger has served, by the numbers that `given` finds for their names. */
export function servedPicks(annotations: JsonObject, given: (name: string) => number): Claim[] {
  return picksIn(annotations).flatMap((pick) => {
    const first = given(pick.name);
    return fits(pick, first) ? claimsOfPick(pick, first) : [];
  });
}

function fits({ count }: PortPick, first: number): boolean {
  return Number.isInteger(first) && first >= 1 && first + count - 1 <= LAST_PORT;
}

export function getsNone({ name }: PortPick, why: string): string {
  return `${PORTS_ANNOTATION}: ${name} gets no picked port: ${why}`;
}

export function claimsNothing(why: string): string {
  return `${PORTS_ANNOTATION} claims no port: ${why}`;
}

function requestsIn(written: unknown, warnings: string[]): PortRequest[] {
  const told = ({ causes, message }: StatusError): void => {
    const faults = causes.map((cause) => [cause.field, cause.message].filter(Boolean).join(": "));
    warnings.push(claimsNothing(abridge(faults, 3, "; ") || message));
  };
  if (written == null) return [];
  return orNothing(() => readPortRequests(parseAnnotation(written, NOWHERE), NOWHERE), told) ?? [];
}

/** For what Portledger would refuse, and Kubernetes has let through. */
export function orNothing<T>(read: () => T, told?: (error: StatusError) => void): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof StatusError) || isOverBudget(error)) throw error;
    // Wording an error takes far longer than reading what is right.
    spend(2_000);
    told?.(error);
    return undefined;
  }
}
