import { abridge, compareText } from "../text";
import type { Claim, Protocol } from "../values";

export const LAST_PORT = 65_535;
export const ANY_ADDRESS = "0.0.0.0";
export const PROTOCOLS: readonly Protocol[] = ["TCP", "UDP", "SCTP"];

export const ALL_PORTS: readonly Claim[] = PROTOCOLS.map((protocol) => ({
  protocol,
  hostIP: ANY_ADDRESS,
  hostPort: 1,
  count: LAST_PORT,
}));

export interface PortRange {
  first: number;
  last: number;
}

export function isWildcard(hostIP: string): boolean {
  return hostIP === ANY_ADDRESS || hostIP === "::";
}

export function rangeOf({ hostPort, count }: Claim): PortRange {
  return { first: hostPort, last: hostPort + count - 1 };
}

export function widthOf({ first, last }: PortRange): number {
  return last - first + 1;
}

export function shareAddress(a: string, b: string): boolean {
  return a === b || isWildcard(a) || isWildcard(b);
}

/** The part of `held` that `asked` also wants, if they conflict. Addresses must be canonical. */
export function overlap(held: Claim, asked: Claim): Claim | undefined {
  const hostPort = Math.max(held.hostPort, asked.hostPort);
  const count = Math.min(held.hostPort + held.count, asked.hostPort + asked.count) - hostPort;
  const meet = shareAddress(held.hostIP, asked.hostIP);
  if (count < 1 || held.protocol !== asked.protocol || !meet) return undefined;
  return { protocol: held.protocol, hostIP: held.hostIP, hostPort, count };
}

/** With `lastPort`, a range. */
export interface PortSearch {
  port?: number;
  lastPort?: number;
  protocol?: Protocol;
}

/** One claim for each protocol. Undefined if the search is for any port. */
export function claimsOfSearch({
  port,
  lastPort = port ?? LAST_PORT,
  protocol,
}: PortSearch): Claim[] | undefined {
  const span = { hostPort: port ?? 1, count: lastPort - (port ?? 1) + 1 };
  if (!protocol && span.count === LAST_PORT) return undefined;
  return ALL_PORTS.filter((all) => all.protocol === (protocol ?? all.protocol)).map((all) => ({
    ...all,
    ...span,
  }));
}

/** True for any ports if nothing is `sought`. A pick that has not been made meets nothing. */
export function meetsAny(ports: readonly Claim[], sought: readonly Claim[] | undefined): boolean {
  return (
    !sought ||
    ports.some((port) => port.hostPort > 0 && sought.some((claim) => overlap(port, claim)))
  );
}

/** Reads `80` or `7000-7999`. */
export function parseRange(text: string): PortRange | undefined {
  const match = /^\s*(\d{1,5})(?:\s*-\s*(\d{1,5}))?\s*$/.exec(text);
  if (!match) return undefined;
  const first = Number(match[1]);
  const last = Number(match[2] ?? first);
  return first >= 1 && first <= last && last <= LAST_PORT ? { first, last } : undefined;
}

export function describeRange({ first, last }: PortRange): string {
  return first === last ? `${first}` : `${first}-${last}`;
}

/** `80/TCP`, `7000-7009/UDP` or `[::1]:80/TCP`. */
export function describeClaim(claim: Claim): string {
  const address = claim.hostIP.includes(":") ? `[${claim.hostIP}]:` : `${claim.hostIP}:`;
  const ports = claim.hostPort === 0 ? "any" : describeRange(rangeOf(claim));
  return `${isWildcard(claim.hostIP) ? "" : address}${ports}/${claim.protocol}`;
}

export function describeClaims(claims: readonly Claim[]): string {
  return claims.length === 0 ? "no host port" : abridge(claims.map(describeClaim), 5);
}

/** The same ports in as few claims as can be, without names. */
export function mergeClaims(claims: readonly Claim[]): Claim[] {
  const sorted = claims.toSorted(
    (a, b) =>
      compareText(a.protocol, b.protocol) ||
      compareText(a.hostIP, b.hostIP) ||
      a.hostPort - b.hostPort,
  );
  const runs: Claim[] = [];
  for (const { protocol, hostIP, hostPort, count } of sorted) {
    const run = runs.at(-1);
    if (run?.protocol === protocol && run.hostIP === hostIP && hostPort <= run.hostPort + run.count)
      run.count = Math.max(run.count, hostPort + count - run.hostPort);
    else runs.push({ protocol, hostIP, hostPort, count });
  }
  return runs;
}

export function portVariable(requestName: string): string {
  return `PORTLEDGER_PORT_${requestName.toUpperCase().replaceAll("-", "_")}`;
}
