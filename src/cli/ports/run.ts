import { randomUUID } from "node:crypto";
import { type Client, isGone, type PodVersion } from "../../client";
import { sleep } from "../../client/transport";
import { connect } from "../connect";
import { interruption } from "../interruption";
import { complain, EXIT, reasonOf } from "../terminal";
import { exitCodeOf, spawnTied, type TiedProcess } from "../tied-process";
import { type ClaimFlags, madeUpName, portVariables, postClaim, untilGranted } from "./request";

const FORWARDED = [
  "SIGINT",
  "SIGTERM",
  "SIGHUP",
  "SIGQUIT",
  "SIGUSR1",
  "SIGUSR2",
  "SIGWINCH",
] as const;

// Shares of the lease, counted from before the last good renewal was sent, so that the command is
// gone before the service can give its ports to anyone else.
const RENEW_AT = 1 / 6;
const RETRY_AFTER = 0.05;
const GIVE_UP_AT = 0.75;
const KILL_AFTER = 0.15;

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export async function run(
  command: string[],
  flags: ClaimFlags & { name?: string; ttl: number },
): Promise<number> {
  const client = connect();
  const interrupted = interruption();
  // Unique, so that a second run under the same name is refused and does not share the ports.
  const metadata = {
    name: flags.name ?? madeUpName("run"),
    annotations: { "portledger/run": randomUUID() },
  };
  const { result, pod } = await postClaim(client, metadata, flags);
  if (!pod) return EXIT.refused;
  try {
    const ports = result.admitted ? result.ports : await untilGranted(client, pod, interrupted);
    // The grant may be older than it looks, after a wait or a retry; a renewal's time is known.
    const renewedAt = performance.now();
    await client.renew(pod, { signal: interrupted });
    const env = {
      ...process.env,
      ...portVariables(ports),
      PORTLEDGER_NODE: result.node,
      PORTLEDGER_ADDRESS: result.address,
    };
    const child = spawnTied(command, ["inherit", "inherit", "inherit"], env);
    for (const name of FORWARDED) process.on(name, () => child.signal(name));
    // Suspended, this process could neither renew nor stop the command.
    process.on("SIGTSTP", () => {});
    return await supervise(
      child,
      client,
      pod,
      Math.min(flags.ttl * 1000, LONGEST_TIMER_MS),
      renewedAt,
    );
  } catch (error) {
    if (interrupted.aborted) return exitCodeOf(interrupted.reason);
    throw error;
  } finally {
    await client.deletePod(pod, { signal: AbortSignal.timeout(2_000) }).catch((error) => {
      if (!isGone(error))
        complain(
          "warning",
          `could not release ${pod.name}, so its lease will lapse: ${reasonOf(error)}`,
        );
    });
  }
}

async function supervise(
  child: TiedProcess,
  client: Client,
  pod: PodVersion,
  ttlMs: number,
  renewedAt: number,
): Promise<number> {
  const over = new AbortController();
  const exited = child.exited.finally(() => over.abort());
  const lost = await keepRenewing(client, pod, ttlMs, renewedAt, over.signal);
  if (lost === undefined) return exited;
  complain("error", `stopping the command: could not renew the lease of ${pod.name}: ${lost}`);
  child.signal("SIGTERM");
  await sleep(Math.min(ttlMs * KILL_AFTER, 10_000), over.signal);
  if (!over.signal.aborted) child.signal("SIGKILL");
  await exited;
  return EXIT.failed;
}

/** Renews until `over`. If the lease is lost or about to be, returns why. */
async function keepRenewing(
  client: Client,
  pod: PodVersion,
  ttlMs: number,
  since: number,
  over: AbortSignal,
): Promise<string | undefined> {
  let renewedAt = since;
  let failure = "no answer in time";
  for (;;) {
    const due = renewedAt + ttlMs * RENEW_AT - performance.now();
    const left = (): number => renewedAt + ttlMs * GIVE_UP_AT - performance.now();
    await sleep(Math.max(0, Math.min(left(), due > 0 ? due : ttlMs * RETRY_AFTER)), over);
    if (over.aborted) return undefined;
    if (left() <= 0) return failure;
    const sentAt = performance.now();
    try {
      const patience = AbortSignal.timeout(
        Math.ceil(Math.max(0, Math.min(left(), ttlMs * RENEW_AT))),
      );
      await client.renew(pod, { signal: AbortSignal.any([over, patience]) });
      renewedAt = sentAt;
    } catch (error) {
      if (isGone(error)) return error.message;
      if (Object(error).name !== "TimeoutError") failure = reasonOf(error);
    }
  }
}
