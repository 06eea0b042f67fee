import { lookup } from "node:dns/promises";
import ipaddr from "ipaddr.js";
import { UsageError } from "../host/errors";

export interface TlsFlags {
  tlsCert?: string;
  tlsKey?: string;
  tlsName?: string[];
  plainHttp?: boolean;
}

/** The names for a certificate of the service's own, if it needs one. */
export async function namesToCertify(
  host: string,
  { tlsCert, tlsName = [], plainHttp }: TlsFlags,
): Promise<string[] | undefined> {
  if ([tlsCert, tlsName[0], plainHttp].filter(Boolean).length > 1)
    throw new UsageError("pass only one of --tls-cert, --tls-name and --plain-http");
  const wrong = tlsName.find(
    (name) => !/^[\w.:*-]{1,253}$/.test(name) || (name.includes(":") && !ipaddr.isValid(name)),
  );
  if (wrong !== undefined)
    throw new UsageError(
      `--tls-name ${wrong} must be a host name or an IP address, without a port`,
    );
  if (tlsCert || plainHttp || !host.trim()) return undefined;
  // A name that does not resolve is for `listen` to tell of.
  const { address } = await lookup(host).catch(() => ({ address: "127.0.0.1" }));
  const isLoopback = ipaddr.process(address).range() === "loopback";
  return isLoopback && tlsName.length === 0 ? undefined : [...tlsName, host];
}
