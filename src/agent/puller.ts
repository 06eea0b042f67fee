// Pulls private images for the kubelet, which can be given no login for one static pod alone.

import { healthOf } from "../core/pod/health";
import { reasonOf } from "../host/errors";
import type { Pull } from "./logins";
import type { Warning } from "./observer";
import type { HostPod } from "./stopping";

interface Attempt {
  underWay?: Promise<void>;
  fault?: string;
  failures: number;
  nextAt: number;
}

/** A registry locks an account whose password is tried too often. */
const [FIRST_WAIT_MS, LONGEST_WAIT_MS] = [10_000, 300_000];

export class Puller {
  /** By the pod's uid. */
  private readonly attempts = new Map<string, Attempt>();

  constructor(
    private readonly socket: () => string | undefined,
    private readonly onTried: () => void,
  ) {}

  /** Starts the first try. A pod is written whatever comes of it, so that its status tells of a failure. */
  hasTried(uid: string, pulls: readonly Pull[]): boolean {
    if (pulls.length > 0 && !this.attempts.has(uid)) this.start(uid, pulls);
    return !this.attempts.get(uid)?.underWay;
  }

  /** After a failure, or when the kubelet has removed an image that it needs again. */
  retry(uid: string, pulls: () => Pull[], onHost: HostPod | undefined): void {
    const { underWay, fault, nextAt = 0 } = this.attempts.get(uid) ?? {};
    const lacksImage = /ErrImagePull|ImagePullBackOff/.test(
      `${healthOf(onHost?.status ?? {}).waiting}`,
    );
    if ((fault || lacksImage) && !underWay && nextAt <= performance.now()) this.start(uid, pulls());
  }

  /** Whether there was anything to wait for. */
  async settled(): Promise<boolean> {
    await Promise.all(Array.from(this.attempts.values(), ({ underWay }) => underWay));
    return this.attempts.size > 0;
  }

  keepOnly(uids: readonly string[]): void {
    for (const uid of this.attempts.keys()) if (!uids.includes(uid)) this.attempts.delete(uid);
  }

  warnings(): Warning[] {
    const faults = new Set([...this.attempts.values()].flatMap(({ fault }) => fault ?? []));
    return Array.from(faults, (message) => ({ reason: "ImagePullFailed", message }));
  }

  private start(uid: string, pulls: readonly Pull[]): void {
    const attempt = this.attempts.get(uid) ?? { failures: 0, nextAt: 0 };
    this.attempts.set(uid, attempt);
    attempt.underWay = Promise.all(pulls.map((each) => this.pull(each))).then((faults) => {
      attempt.fault = faults.find(Boolean);
      attempt.failures = attempt.fault ? attempt.failures + 1 : 0;
      attempt.nextAt =
        performance.now() + Math.min(FIRST_WAIT_MS * 2 ** attempt.failures, LONGEST_WAIT_MS);
      attempt.underWay = undefined;
      if (pulls.length > 0) this.onTried();
    });
  }

  /** Returns why it has failed. */
  private async pull({ image, always, logins }: Pull): Promise<string | undefined> {
    const socket = this.socket();
    let why = "the container runtime is not known, since that takes --kubelet";
    for (const login of socket ? logins : []) {
      try {
        const { hasImage, pullImage } = await import("./image-service");
        if (always || !(await hasImage(`${socket}`, image)))
          await pullImage(`${socket}`, image, login);
        return undefined;
      } catch (error) {
        why = reasonOf(error);
      }
    }
    return `cannot pull ${image} with its imagePullSecrets: ${why}`;
  }
}
