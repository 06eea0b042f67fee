import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { isIP } from "node:net";
import { connect as connectTls } from "node:tls";
import { unlessMissing } from "../client/errors";
import { hostAddress } from "../host/address";
import { connect, connection, localAuthority } from "../host/connect";
import { EXIT, reasonOf, UsageError } from "../host/errors";
import { writeInvitation } from "../host/invitation";
import { authorityOf } from "../host/listen";
import { complain, print, printJson, tell } from "../host/terminal";
import { parseLabels } from "./change";

interface InviteFlags {
  node?: string;
  label?: string[];
  ttl: number;
  url?: string;
  output: string;
}

const TIMEOUT_MS = 5_000;

export async function invite({
  node,
  label = [],
  ttl,
  output,
  ...flags
}: InviteFlags): Promise<number> {
  const labels = Object.fromEntries(parseLabels(label));
  if (Object.values(labels).includes(null)) throw new UsageError("--label takes KEY=VALUE");
  if (flags.url !== undefined && !(/^https?:\/\//.test(flags.url) && URL.canParse(flags.url)))
    throw new UsageError("--url must be a URL such as https://portledger.example.com");
  const client = connect();
  const { token, expiresAt } = await client.createInvitation({ node, labels, ttlSeconds: ttl });
  const url = new URL(flags.url ?? (await urlForOthers(connection().url)));
  const authority = url.protocol === "https:" ? await rootOf(url) : undefined;
  const address = url.href.replace(/\/+$/, "");
  const invitation = writeInvitation({ url: address, token, authority });

  if (isLoopback(url))
    complain(
      "warning",
      `only this machine reaches ${address}; for others, run serve --host 0.0.0.0, or pass --url`,
    );
  else if (!authority)
    complain(
      "warning",
      `${address} is plain HTTP, so the host's token and Secrets travel in the clear`,
    );
  const known = node ? await client.getNode(node).catch(unlessMissing) : undefined;
  if (known?.status.kubelet === "reported" && !known.status.silent)
    complain(
      "warning",
      `node ${node} has a host that reports; a second one would run its pods too`,
    );
  if (output === "json")
    printJson({ kind: "Invitation", invitation, url: address, node, expiresAt });
  else {
    if (process.stderr.isTTY)
      tell(`Run this on the host, as root. It works once, until ${expiresAt}.`);
    print(`portledger join ${invitation}`);
  }
  return EXIT.fine;
}

function isLoopback({ hostname }: URL): boolean {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname);
}

/** A `serve` that listens on every address is known here by the one that no other host can use. */
async function urlForOthers(own: string): Promise<string> {
  const [url, address] = [new URL(own), hostAddress()];
  if (!isLoopback(url) || !address || url.protocol !== "https:") return own;
  const other = new URL(own);
  other.host = authorityOf(address, Number(url.port || 443));
  const [ours, theirs] = await Promise.all(
    [url, other].map((each) => rootOf(each).catch(() => {})),
  );
  return ours && theirs?.raw.equals(ours.raw) ? other.href : own;
}

/** The authority by which this machine trusts the service. Its certificate itself is made anew at each start. */
async function rootOf(url: URL): Promise<X509Certificate> {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const socket = connectTls({
    host,
    port: Number(url.port || 443),
    servername: isIP(host) ? undefined : host,
    ca: localAuthority(),
  });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    let certificate = socket.getPeerCertificate(true);
    while (certificate.issuerCertificate && certificate.issuerCertificate !== certificate)
      certificate = certificate.issuerCertificate;
    return new X509Certificate(certificate.raw);
  } catch (error) {
    throw new UsageError(`cannot check the certificate of ${url.origin}: ${reasonOf(error)}`);
  } finally {
    socket.destroy();
  }
}
