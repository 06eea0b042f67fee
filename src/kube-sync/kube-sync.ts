import { setMaxListeners } from "node:events";
import { connect } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { interruption } from "../host/interruption";
import type { HostPort } from "../host/listen";
import { checkTls } from "../host/tls";
import { Admission, type AdmissionFlags } from "./admission";
import { KubeApi } from "./kube-api";
import { Reporter } from "./reporter";
import { WebhookServer } from "./server";

interface KubeSyncFlags extends AdmissionFlags {
  kubeconfig?: string;
  once?: boolean;
  webhook?: HostPort;
  tlsCert?: string;
  tlsKey?: string;
}

export async function kubeSync(flags: KubeSyncFlags): Promise<number> {
  const { webhook, once } = flags;
  const tls = checkTls(flags.tlsCert, flags.tlsKey);
  if (webhook && !tls)
    throw new UsageError(
      "--webhook needs --tls-cert and --tls-key, since an API server calls only HTTPS",
    );
  if (webhook && once) throw new UsageError("--webhook cannot be combined with --once");
  if (!webhook && (tls || flags.audit || flags.failOpen))
    throw new UsageError("--tls-cert, --tls-key, --audit and --fail-open need --webhook");

  const stopped = once ? new AbortController().signal : interruption();
  // Each open call listens for it.
  setMaxListeners(0, stopped);
  const api = new KubeApi(flags.kubeconfig, stopped);
  const reporter = new Reporter(
    api,
    connect(once ? {} : { retries: 0, timeoutMs: 8_000 }),
    stopped,
  );
  if (webhook && tls) {
    const admission = new Admission(reporter.cache, api, connect({ retries: 1 }), flags);
    await new WebhookServer(admission, reporter).listen(webhook, tls, stopped);
  }
  await (once ? reporter.runOnce() : reporter.run());
  return EXIT.fine;
}
