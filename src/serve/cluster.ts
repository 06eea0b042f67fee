// What an instance of a cluster needs before it starts, each with an error that says what to do.

import type { AddressInfo } from "node:net";
import ipaddr from "ipaddr.js";
import { ANY_ADDRESS, isWildcard } from "../core/ports/claim";
import { byteLength } from "../core/text";
import { UsageError } from "../host/errors";
import { authorityOf, type HostPort, listen, localAuthorityOf } from "../host/listen";

export interface ClusterFlags {
  cluster?: string;
  peerAddress?: HostPort;
  advertise?: HostPort;
  shutdownDelay?: number;
}

export interface ClusterSettings {
  bucket: string;
  flags: string[];
  env: NodeJS.ProcessEnv;
  /** From SIGTERM until workerd has handed its objects over and ended. */
  stopMs: number;
}

const LEAST_KEY_BYTES = 32;
const HANDOVER_MS = 8_000;
const BUCKET = /^(s3|gs|az):\/\/[\w.-]+(\/[^\s?#@]*)?$/;
/** Where the bucket is, the keys to it, and whom to trust on the way. */
const BUCKET_VARIABLES = /^(AWS|GOOGLE|GCE|AZURE|SSL_CERT)_/;
const PRIVATE_RANGES = [
  "private",
  "uniqueLocal",
  "loopback",
  "linkLocal",
  "carrierGradeNat",
  "unspecified",
];

/** Undefined for a single `serve`. */
export async function checkCluster({
  cluster: bucket,
  peerAddress,
  advertise,
  shutdownDelay,
}: ClusterFlags): Promise<ClusterSettings | undefined> {
  if (bucket === undefined) {
    if (!peerAddress && !advertise && !shutdownDelay) return undefined;
    throw new UsageError("--peer-address, --advertise and --shutdown-delay need --cluster");
  }
  // Not repeated in the error, since it may have a password in it.
  if (!BUCKET.test(bucket))
    throw new UsageError(
      "--cluster must be s3://BUCKET/PREFIX; the keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL",
    );
  if (!peerAddress)
    throw new UsageError(
      "--cluster needs --peer-address HOST:PORT, the private address at which this instance listens for the others",
    );
  const key = process.env.PORTLEDGER_CLUSTER_KEY?.trim() ?? "";
  if (byteLength(key) < LEAST_KEY_BYTES)
    throw new UsageError(
      `PORTLEDGER_CLUSTER_KEY ${key ? `is too short: it needs at least ${LEAST_KEY_BYTES} bytes` : "is not set"}; make one with \`openssl rand -hex 32\`, and give every instance the same`,
    );
  if (!process.env.PORTLEDGER_ADMIN_TOKEN?.trim())
    throw new UsageError(
      "PORTLEDGER_ADMIN_TOKEN is not set, and a token made by each instance would differ; make one with `openssl rand -hex 32`, and give every instance the same",
    );
  const delayMs = 1000 * (shutdownDelay ?? 0);
  return {
    bucket,
    flags: ["--experimental", ...(await peerFlags(peerAddress, advertise))],
    env: {
      ...Object.fromEntries(
        Object.entries(process.env).filter(([name]) => BUCKET_VARIABLES.test(name)),
      ),
      WORKERD_CLUSTER_BUCKET: bucket.replace(/\/+$/, ""),
      WORKERD_CLUSTER_KEY: key,
      WORKERD_CLUSTER_STOP_TIMEOUT_MS: `${HANDOVER_MS}`,
      WORKERD_SHUTDOWN_DELAY_MS: `${delayMs}`,
    },
    stopMs: delayMs + HANDOVER_MS,
  };
}

async function peerFlags(
  { host = ANY_ADDRESS, port }: HostPort,
  advertise: HostPort | undefined,
): Promise<string[]> {
  requirePrivate("--peer-address", host);
  if (advertise && isWildcard(advertise.host ?? ANY_ADDRESS))
    throw new UsageError(
      "--advertise must be the one address at which the other instances reach this one",
    );
  if (advertise?.host) requirePrivate("--advertise", advertise.host);
  // This resolves a name, and gives port 0 its number.
  const trial = await listen(host, port, "--peer-address");
  const bound = trial.address() as AddressInfo;
  trial.close();
  requirePrivate("--peer-address", bound.address);
  if (isWildcard(bound.address) && !advertise)
    throw new UsageError(
      `--peer-address ${authorityOf(host, port)} is every address, so add --advertise HOST:PORT with the one at which the other instances reach this one`,
    );
  return [
    `--cluster-addr=${authorityOf(bound.address, bound.port)}`,
    `--external-addr=peer=${localAuthorityOf(bound)}`,
    ...(advertise?.host
      ? [`--cluster-advertise=${authorityOf(advertise.host, advertise.port)}`]
      : []),
  ];
}

function requirePrivate(flag: string, host: string): void {
  if (!ipaddr.isValid(host) || PRIVATE_RANGES.includes(ipaddr.process(host).range())) return;
  throw new UsageError(
    `${flag} ${host} is a public address, and traffic between instances is not encrypted; use an address on a private network, such as a VPC or WireGuard`,
  );
}
