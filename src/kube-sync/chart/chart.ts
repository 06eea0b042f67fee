// What kube-sync does for the Helm chart that has installed it.

import type { LookupFunction } from "node:net";
import { isIP } from "node:net";
import type { ClientOptions } from "../../client";
import { sleep } from "../../client/time";
import { reasonOf, UsageError } from "../../host/errors";
import { fetchTrusting } from "../../host/fetch";
import { Troubles } from "../../host/log";
import { inNamespace, type KubeApi } from "../kube-api";
import type { KubePod } from "../pods";
import { ensureKeys, type Keys, type Release, serviceHostOf } from "./keys";
import { Registration } from "./registration";

const SERVICE_PORT = 8787;
const LOOK_MS = 2_000;

export class Chart {
  /** Why the API server may be unable to call the webhook. */
  trouble: string | undefined = "the webhooks are not registered yet";

  private constructor(
    private readonly api: KubeApi,
    private readonly release: Release,
    readonly keys: Keys,
    readonly registration: Registration,
  ) {}

  /** Undefined if it is stopped first. Helm may have yet to make the Secret and the roles. */
  static async open(
    api: KubeApi,
    written: string,
    hasCertificate: boolean,
    stopped: AbortSignal,
  ): Promise<Chart | undefined> {
    const [, namespace, name] = /^([a-z\d-]+)\/([a-z\d.-]+)$/.exec(written) ?? [];
    if (!namespace || !name) throw new UsageError("--chart must be NAMESPACE/NAME");
    const troubles = new Troubles();
    for (; !stopped.aborted; await sleep(LOOK_MS / 4, stopped)) {
      const keys = await ensureKeys(api, { namespace, name }).catch((error) =>
        troubles.set([`the Secret ${name}-keys: ${reasonOf(error).slice(0, 300)}`]),
      );
      if (!keys) continue;
      const authority = hasCertificate ? undefined : keys["ca.crt"];
      const registration = new Registration(api, name, keys["webhook-key"], authority);
      return new Chart(api, { namespace, name }, keys, registration);
    }
    return undefined;
  }

  /** A forced upgrade, or a tool that syncs the chart, may take out what the replicas have put in. */
  async keepUp(stopped: AbortSignal): Promise<void> {
    const troubles = new Troubles("error");
    for (; !stopped.aborted; await sleep(LOOK_MS, stopped)) {
      try {
        await this.registration.renew();
        this.trouble = undefined;
        await ensureKeys(this.api, this.release, this.keys);
        troubles.set([]);
      } catch (error) {
        if (!stopped.aborted)
          troubles.set([`the chart's objects: ${reasonOf(error).slice(0, 300)}`]);
      }
    }
  }

  connection(): Pick<ClientOptions, "url" | "token" | "fetch"> {
    return {
      url: `https://${serviceHostOf(this.release)}:${SERVICE_PORT}`,
      token: this.keys["admin-token"],
      fetch: fetchTrusting(this.keys["ca.crt"], this.lookUp),
    };
  }

  /** By the API server, so that the guard needs neither the cluster's DNS nor its proxy. */
  private readonly lookUp: LookupFunction = (_host, { all }, done) => {
    const { namespace, name } = this.release;
    const query = {
      labelSelector: `portledger/service=${name}`,
      fieldSelector: `spec.serviceAccountName=${name}-service,status.phase=Running`,
    };
    this.api.list<KubePod>(inNamespace(namespace, "pods"), query).then(
      ({ items }) => {
        const address = items?.find(({ metadata }) => !metadata?.deletionTimestamp)?.status?.podIP;
        if (!address) return done(new Error(`no pod of ${name}-service is running`), "");
        const family = isIP(address);
        return all ? done(null, [{ address, family }]) : done(null, address, family);
      },
      (error) => done(new Error(reasonOf(error)), ""),
    );
  };
}
