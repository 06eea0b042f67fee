// The keys of a release. The chart leaves their Secret empty, and the first replica fills it, so
// that none passes through Helm.

import { randomBytes } from "node:crypto";
import { issue, makeAuthority } from "../../host/certificates";
import { inNamespace, type KubeApi, type KubeObject } from "../kube-api";

export interface Release {
  namespace: string;
  name: string;
}

const NAMES = ["ca.crt", "tls.crt", "tls.key", "admin-token", "webhook-key"] as const;
export type Keys = Record<(typeof NAMES)[number], string>;

const CERTIFICATE_DAYS = 3_650;

export function serviceHostOf({ namespace, name }: Release): string {
  return `${name}-service.${namespace}.svc`;
}

/** Those in the Secret. If it has none, it is given `known`, or new ones. */
export async function ensureKeys(api: KubeApi, release: Release, known?: Keys): Promise<Keys> {
  const path = `${inNamespace(release.namespace, "secrets")}/${release.name}-keys`;
  const { metadata, data } = await api.get<KubeObject & { data?: Partial<Keys> }>(path);
  if (data && NAMES.every((name) => data[name]))
    return Object.fromEntries(NAMES.map((name) => [name, atob(`${data[name]}`)])) as Keys;
  const keys = known ?? (await makeKeys(release));
  // With the version, only one replica's keys land.
  await api.patch(path, {
    metadata: { resourceVersion: metadata?.resourceVersion },
    stringData: keys,
  });
  return keys;
}

/** The authority's key is dropped, so it can sign nothing else. */
async function makeKeys(release: Release): Promise<Keys> {
  const authority = await makeAuthority();
  const names = [
    `${release.name}.${release.namespace}.svc`,
    serviceHostOf(release),
    "localhost",
    "127.0.0.1",
  ];
  const { cert, key } = await issue(authority, {
    subject: "Portledger",
    names,
    days: CERTIFICATE_DAYS,
  });
  const random = (): string => randomBytes(32).toString("hex");
  return {
    "ca.crt": authority.cert,
    "tls.crt": cert,
    "tls.key": key,
    "admin-token": random(),
    "webhook-key": random(),
  };
}
