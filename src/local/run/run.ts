import { once } from "node:events";
import { type Lease, RefusedError } from "../client/lease";
import { portVariable } from "../core/ports/claim";
import { connect } from "../host/connect";
import { EXIT, reasonOf } from "../host/errors";
import { interruption } from "../host/interruption";
import { complain, tell } from "../host/terminal";
import { exitCodeOf, spawnTied } from "../host/tied-process";
import { type ClaimFlags, madeUpName, parseRequest } from "./request";

const FORWARDED = [
  "SIGINT",
  "SIGTERM",
  "SIGHUP",
  "SIGQUIT",
  "SIGUSR1",
  "SIGUSR2",
  "SIGWINCH",
] as const;
/** A share of the lease, of which a quarter is left when it is given up. */
const KILL_AFTER = 0.15;

export async function run(
  command: string[],
  flags: ClaimFlags & { name?: string; ttl: number },
): Promise<number> {
  const client = connect();
  const interrupted = interruption();
  let lease: Lease;
  try {
    lease = await client.lease({
      ...{ node: flags.node, namespace: flags.namespace, name: flags.name ?? madeUpName("run") },
      ports: flags.port.map((text) => parseRequest(text, flags.pool)),
      ttlSeconds: flags.ttl,
      wait: flags.wait && (({ message }) => tell(`waiting: ${message}`)),
      signal: interrupted,
    });
  } catch (error) {
    if (interrupted.aborted) return exitCodeOf(interrupted.reason);
    if (!(error instanceof RefusedError)) throw error;
    complain("refused", error.message);
    return EXIT.refused;
  }
  try {
    return await supervise(command, lease, Math.min(flags.ttl * 1000 * KILL_AFTER, 10_000));
  } finally {
    await lease
      .release({ signal: AbortSignal.timeout(2_000) })
      .catch((error) =>
        complain(
          "warning",
          `could not release ${lease.name}, so its lease will lapse: ${reasonOf(error)}`,
        ),
      );
  }
}

async function supervise(
  command: string[],
  { ports, node, address, signal }: Lease,
  graceMs: number,
): Promise<number> {
  const child = spawnTied(command, ["inherit", "inherit", "inherit"], {
    ...process.env,
    ...Object.fromEntries(
      Object.entries(ports).map(([name, port]) => [portVariable(name), `${port}`]),
    ),
    PORTLEDGER_NODE: node,
    PORTLEDGER_ADDRESS: address,
  });
  for (const name of FORWARDED) process.on(name, () => child.signal(name));
  // Suspended, this process could neither renew nor stop the command.
  process.on("SIGTSTP", () => {});
  await Promise.race([child.exited, once(signal, "abort")]);
  if (!signal.aborted) return child.exited;

  complain("error", `stopping the command: ${reasonOf(signal.reason)}`);
  child.signal("SIGTERM");
  const timer = setTimeout(() => child.signal("SIGKILL"), graceMs);
  await child.exited;
  clearTimeout(timer);
  return EXIT.failed;
}
