import { type StatusError, withCause } from "../../core/errors";
import type { Finding } from "../../core/fleet/problems";
import { timestamp } from "../../core/text";
import { TIMINGS } from "../../core/timings";
import { log } from "../log";

const LOG_EVERY_MS = 10_000;
const LONGEST_RETRY_SECONDS = 10;
/** So many waiters put a caller's next try off by a second. */
const WAITERS_PER_SECOND = 100;

/** By lane, since this isolate started. */
export const SHED = { leases: 0, hosts: 0, other: 0, bulk: 0 };

const logged = { at: 0, count: 0, isNews: false };

export interface Shedding {
  since: number;
  last: number;
}

function goesOn(shedding: Shedding | undefined): shedding is Shedding {
  return shedding !== undefined && Math.abs(Date.now() - shedding.last) < TIMINGS.shedding;
}

export function sheddingNow(before: Shedding | undefined): Shedding {
  return { since: goesOn(before) ? before.since : Date.now(), last: Date.now() };
}

export function shedFinding(shedding: Shedding | undefined): Finding[] {
  if (!goesOn(shedding)) return [];
  return [
    {
      ...{ reason: "LoadShed", object: { kind: "Service", name: "load" } },
      since: timestamp(shedding.since),
      message: "the service is overloaded: in the last minute it has shed requests with 429",
      advice:
        "find the busiest callers, and have them honour Retry-After; or give the service more CPU",
    },
  ];
}

/** True once for each line in the log. */
export function isSheddingNews(): boolean {
  const { isNews } = logged;
  logged.isNews = false;
  return isNews;
}

export function shed(lane: keyof typeof SHED, waiting: number): StatusError {
  SHED[lane]++;
  logged.count++;
  if (Math.abs(Date.now() - logged.at) >= LOG_EVERY_MS) {
    const message = "load is being shed: requests are answered with 429";
    log("warning", "shedding", { class: lane, count: logged.count, waiting, message });
    Object.assign(logged, { at: Date.now(), count: 0, isNews: true });
  }
  const error = withCause(
    "TooManyRequests",
    "Shed",
    "the service is overloaded, and has changed nothing; try again after Retry-After seconds",
  );
  // Spread out, so that those who are refused together do not come back together.
  const most = Math.min(LONGEST_RETRY_SECONDS, 1 + waiting / WAITERS_PER_SECOND);
  error.retryAfterSeconds = Math.ceil(most * (0.5 + Math.random() / 2));
  return error;
}
