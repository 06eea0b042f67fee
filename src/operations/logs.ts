import { once } from "node:events";
import { type Client, collect, NoAnswerError, type StoredPod } from "../client";
import { unlessMissing } from "../client/errors";
import { keyOf, podName } from "../core/pod/record";
import { compareText, plural, printableLines } from "../core/text";
import { connect } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { tell } from "../host/terminal";
import { faringOf } from "../protocol/wording";
import { type Found, fromEach, lookForPod, nodeNames } from "./lookup";
import { workloadName } from "./rollout";

interface LogFlags {
  container?: string;
  previous?: boolean;
  tail?: number;
  follow?: boolean;
  node?: string;
  namespace: string;
}

export async function logs(written: string, flags: LogFlags): Promise<number> {
  const client = connect();
  const { node, pod } = await findLogged(client, written, flags);
  if (!node) throw new UsageError(`pod ${keyOf(pod.metadata)} has no node, and so no log`);
  const { container, previous, follow, tail: tailLines } = flags;
  const readerLeft = new AbortController();
  process.stdout.once("error", () => readerLeft.abort());
  const query = { container, previous, follow, tailLines, signal: readerLeft.signal };
  try {
    for await (const text of client.log({ ...pod.metadata, node }, query))
      if (!process.stdout.write(printableLines(text))) await once(process.stdout, "drain");
  } catch (error) {
    if (readerLeft.signal.aborted) return EXIT.fine;
    if (!(error instanceof NoAnswerError && error.message.endsWith("cut off"))) throw error;
    throw new UsageError(
      "the log was cut off: the agent or the service has gone, or the log has met a limit; --tail shows its end",
    );
  }
  return EXIT.fine;
}

async function findLogged(client: Client, written: string, flags: LogFlags): Promise<Found> {
  const [, ofPod] = /^(?:po|pods?)\/(.*)/.exec(written) ?? [];
  const name = ofPod ? podName(ofPod, flags.namespace) : workloadName([written], flags.namespace);
  // A node's token may not read workloads, and names its node.
  const onNode = flags.node && (await lookForPod(client, name, flags.node));
  if (onNode) return onNode;
  if (ofPod || !(await client.getWorkload(name).catch(unlessMissing))) {
    const found = await lookForPod(client, name, flags.node);
    if (found) return found;
    throw new UsageError(`no pod or workload ${keyOf(name)} found; portledger get pods lists them`);
  }
  const replicas = await fromEach(
    flags.node ? [flags.node] : await nodeNames(client),
    async (node) =>
      (await collect(client.pods(node, { live: true })))
        .filter(
          ({ metadata, status }) =>
            metadata.namespace === name.namespace && status.workload?.name === name.name,
        )
        .map((pod) => ({ node, pod })),
  );
  const [first] = replicas.sort(
    (a, b) =>
      interestOf(b.pod) - interestOf(a.pod) ||
      compareText(a.pod.metadata.name, b.pod.metadata.name),
  );
  if (!first)
    throw new UsageError(
      `workload ${keyOf(name)} has no replica; portledger describe workload says why`,
    );
  if (replicas.length > 1)
    tell(
      `note: showing pod ${first.pod.metadata.name} on ${first.node}, of ${plural(replicas.length, "replica")}`,
    );
  return first;
}

/** One that crashes is the one that its owner is after. One that has not started has no log. */
function interestOf(pod: StoredPod): number {
  const { ready, restarts, waiting } = faringOf(pod);
  if (pod.status.state !== "Running" || pod.status.reason === "NodeSilent") return 0;
  if (restarts) return ready ? 3 : 4;
  return waiting ? 1 : 2;
}
