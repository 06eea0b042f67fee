// Keeps the secret path, and the authority, in the chart's webhook configurations. An API server
// shows a webhook's URL to whoever it could not call that webhook for, so the path keeps changing.

import { createHmac } from "node:crypto";
import { isSameSecret } from "../callers";
import { type KubeApi, KubeError, type KubeObject } from "../kube-api";

interface Configuration extends KubeObject {
  webhooks?: { name: string; clientConfig: { caBundle?: string; service?: { path?: string } } }[];
}

const KINDS = { mutate: "mutating", validate: "validating" };
const LIFE_MS = 5 * 60_000;
/** For API servers that have yet to hear of a new path. */
const GRACE_MS = 20_000;

export class Registration {
  /** The oldest generation that was registered at each look, lately. */
  private looks: { at: number; generation: number }[] = [];
  private newest = { generation: 0, since: 0 };

  constructor(
    private readonly api: KubeApi,
    private readonly name: string,
    private readonly key: string,
    private readonly authority: string | undefined,
  ) {}

  /** A generation that is newer than all it has seen is from another replica. */
  accepts(secret: string): boolean {
    return this.generationOf(secret) >= Math.min(...this.looks.map(({ generation }) => generation));
  }

  /** The first call changes the path, since a start may follow an outage. */
  async renew(): Promise<void> {
    const generations = await Promise.all(
      Object.entries(KINDS).map(([webhook, kind]) => this.renewOne(webhook, kind)),
    );
    const now = Date.now();
    const generation = Math.max(...generations.flat());
    if (generation !== this.newest.generation) this.newest = { generation, since: now };
    this.looks = this.looks.filter(({ at }) => at > now - GRACE_MS);
    this.looks.push({ at: now, generation: Math.min(...generations.flat()) });
  }

  /** Returns the generations that it had, and has. */
  private async renewOne(webhook: string, kind: string): Promise<number[]> {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations/${this.name}`;
    const { metadata, webhooks = [] } = await this.api.get<Configuration>(path);
    const caBundle = this.authority && btoa(this.authority);
    const found = webhooks.map(({ clientConfig }) => {
      const [, secret = "", last] = clientConfig.service?.path?.split("/") ?? [];
      const isWhole =
        last === webhook && clientConfig.caBundle === (caBundle ?? clientConfig.caBundle);
      return isWhole ? this.generationOf(secret) : Number.NaN;
    });
    const valid = found.filter(Number.isFinite);
    const { generation, since } = this.newest;
    const isOld =
      since === 0 || (Date.now() - since > LIFE_MS && valid.every((each) => each <= generation));
    if (valid.length === found.length && !isOld) return valid;
    const next = Math.max(Date.now(), ...valid.map((each) => each + 1));
    const clientConfig = { caBundle, service: { path: `/${this.secretOf(next)}/${webhook}` } };
    try {
      await this.api.patch(path, {
        metadata: { resourceVersion: metadata?.resourceVersion },
        webhooks: webhooks.map(({ name }) => ({ name, clientConfig })),
      });
    } catch (error) {
      if (error instanceof KubeError && error.code === 409) return this.renewOne(webhook, kind);
      throw error;
    }
    return [...valid, next];
  }

  private secretOf(generation: number): string {
    return `${generation}-${createHmac("sha256", this.key).update(`${generation}`).digest("hex").slice(0, 32)}`;
  }

  /** NaN for a secret that no replica has made. */
  private generationOf(secret: string): number {
    const generation = Number.parseInt(secret, 10);
    return isSameSecret(secret, this.secretOf(generation)) ? generation : Number.NaN;
  }
}
