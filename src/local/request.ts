import { randomBytes } from "node:crypto";
import type { PortRequest } from "../client/manifests";
import { parseRange, widthOf } from "../core/ports/claim";
import type { Protocol } from "../core/values";
import { UsageError } from "../host/errors";

export interface ClaimFlags {
  node: string;
  namespace: string;
  port?: string[];
  pool?: string;
  ttl?: number;
  wait?: boolean;
}

const SYNTAX = "NAME[=PORT[-LAST]][/tcp+udp][,count=N][,pool=POOL][,ip=IP]";

/** The service validates the values; this only takes the text apart. */
export function parseRequest(text: string, defaultPool: string | undefined): PortRequest {
  const wrong = (): UsageError =>
    new UsageError(`--port ${text}: expected ${SYNTAX}, with ports from 1 to 65535`);
  const [head = "", ...settings] = text.split(",");
  const [, name, numbers, protocols] = /^([^=/]+)(?:=([^/]+))?(?:\/(.+))?$/.exec(head) ?? [];
  // A bare number asks for that port, and is its own name.
  const fixed = numbers ?? (name && /^[\d-]+$/.test(name) ? name : undefined);
  const range = fixed === undefined ? undefined : parseRange(fixed);
  if (!name || (fixed !== undefined && !range)) throw wrong();
  const { count, pool, ip, ...unknown }: Record<string, string | undefined> = Object.fromEntries(
    settings.map((setting) => {
      const [key, value, extra] = setting.split("=");
      if (!value || extra !== undefined) throw wrong();
      return [key, value];
    }),
  );
  if (
    Object.keys(unknown).length > 0 ||
    !/^\d*$/.test(count ?? "") ||
    (count && range && widthOf(range) > 1)
  )
    throw wrong();
  return {
    name,
    protocols: protocols?.split("+") as Protocol[] | undefined,
    hostIP: ip,
    hostPort: range?.first,
    count: count ? Number(count) : range && widthOf(range),
    pool: pool ?? (range ? undefined : defaultPool),
  };
}

export function madeUpName(prefix: string): string {
  return `${prefix}-${randomBytes(6).toString("hex")}`;
}
