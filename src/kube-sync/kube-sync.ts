import { setMaxListeners } from "node:events";
import { Client } from "../client";
import { connection } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { interruption } from "../host/interruption";
import type { HostPort } from "../host/listen";
import { checkTls } from "../host/tls";
import { Admission, type AdmissionFlags } from "./admission";
import { callersOf } from "./callers";
import { Chart } from "./chart/chart";
import { KubeApi } from "./kube-api";
import { readPortRules } from "./port-rules";
import { Reporter } from "./reporter";
import { WebhookServer } from "./server";

interface KubeSyncFlags extends AdmissionFlags {
  kubeconfig?: string;
  once?: boolean;
  ports?: string;
  webhook?: HostPort;
  webhookSecretFile?: string;
  tlsCert?: string;
  tlsKey?: string;
  /** The namespace and name of the release that has installed it. */
  chart?: string;
}

export async function kubeSync(flags: KubeSyncFlags): Promise<number> {
  const { webhook, once, audit } = flags;
  const tls = checkTls(flags.tlsCert, flags.tlsKey);
  if (webhook && !tls && !flags.chart)
    throw new UsageError(
      "--webhook needs --tls-cert and --tls-key, since an API server calls only HTTPS",
    );
  if (webhook && once) throw new UsageError("--webhook cannot be combined with --once");
  if (!webhook && (tls || audit || flags.failOpen || flags.webhookSecretFile))
    throw new UsageError(
      "--tls-cert, --tls-key, --webhook-secret-file, --audit and --fail-open need --webhook",
    );
  const callers =
    webhook && !flags.chart ? await callersOf(webhook, flags.webhookSecretFile) : undefined;
  const rules = readPortRules(flags.ports);

  const stopped = once ? new AbortController().signal : interruption();
  // Each open call listens for it.
  setMaxListeners(0, stopped);
  const api = new KubeApi(flags.kubeconfig, stopped);
  const chart = flags.chart ? await Chart.open(api, flags.chart, Boolean(tls), stopped) : undefined;
  if (stopped.aborted) return EXIT.fine;
  const service = chart && !process.env.PORTLEDGER_URL ? chart.connection() : connection();
  const patience = once ? {} : { retries: 0, timeoutMs: 5_000 };
  const reporter = new Reporter(api, new Client({ ...service, ...patience }), rules, stopped);
  if (webhook) {
    const admission = new Admission(reporter, api, new Client({ ...service, retries: 1 }), flags);
    const server = new WebhookServer(admission, reporter, {
      accepts: (secret) => callers?.(secret) ?? chart?.registration.accepts(secret) ?? false,
      // One that enforces still has to answer for the pods that want no host port.
      trouble: () =>
        chart?.trouble ?? reporter.whyBlind() ?? (audit ? reporter.whyBroken() : undefined),
    });
    const own = { cert: chart?.keys["tls.crt"], key: chart?.keys["tls.key"] };
    await server.listen(webhook, tls ? { files: tls } : own, stopped);
  }
  await Promise.all([once ? reporter.runOnce() : reporter.run(), chart?.keepUp(stopped)]);
  return EXIT.fine;
}
