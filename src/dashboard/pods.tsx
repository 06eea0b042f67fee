// A node's pods, in two tables: those that need a look, and the rest.
import type { ComponentChildren, VNode } from "preact";
import { isTrouble } from "../core/pod/health";
import { isFinished, keyOf } from "../core/pod/record";
import { LAST_PORT, overlap } from "../core/ports/claim";
import type { Claim, HeldPort } from "../core/values";
import type { StoredPod } from "../protocol/schemas";
import { age, faringOf } from "../protocol/wording";
import { toWorkload } from "./address";
import { Badge, describePorts, Now, Past, Section, Table } from "./parts";
import { matches, naturally, type Search } from "./search";

const MOST_HOLDERS = 20;

function stateOf({ status: { state, phase, crashLoop } }: StoredPod): string {
  if (crashLoop && state === "Running") return "Crashing";
  if (state === "Ended") return isFinished(phase) ? phase : state;
  return state === "Running" ? phase : state;
}

export const POD_COLUMNS: Record<string, (pod: StoredPod) => ComponentChildren> = {
  State: (pod) => <Badge state={stateOf(pod)} />,
  Ready: (pod) => ({ true: "yes", false: "no", undefined: "" })[`${faringOf(pod).ready}`],
  Restarts: (pod) => faringOf(pod).restarts?.toString(),
  Ports: ({ status }) => describePorts(status.ports),
};

function wordsFor(pod: StoredPod): (string | undefined)[] {
  const { reason, container, crashLoop } = pod.status;
  return [
    keyOf(pod.metadata),
    stateOf(pod),
    reason,
    faringOf(pod).waiting,
    crashLoop?.exit,
    container,
  ];
}

export function isTroubled(pod: StoredPod): boolean {
  return (
    ["Refused", "Waiting", "Failed"].includes(stateOf(pod)) ||
    pod.status.warnings !== undefined ||
    isTrouble(pod.status.reason) ||
    isTrouble(faringOf(pod).waiting)
  );
}

export function Pods({
  troubled = false,
  pods: all,
  held,
  search,
}: {
  troubled?: boolean;
  pods: StoredPod[];
  held: HeldPort[];
  search: Search;
}): VNode | null {
  const pods = all.filter(
    (pod) => isTroubled(pod) === troubled && matches(search, wordsFor(pod), pod.status.ports),
  );
  if (troubled && pods.length === 0) return null;
  const byName = (a: StoredPod, b: StoredPod): number =>
    naturally(keyOf(a.metadata), keyOf(b.metadata));
  const last: Record<string, (pod: StoredPod) => ComponentChildren> = troubled
    ? { Why: (pod) => <Why pod={pod} held={held} /> }
    : {
        "Kept by": ({ metadata: { namespace }, status: { workload } }) =>
          workload && (
            <a href={toWorkload({ namespace, name: workload.name })}>
              {workload.kind} {workload.name}
            </a>
          ),
        Container: ({ status }) => status.container,
        Source: ({ status }) => status.source,
        Age: ({ metadata }) => age(metadata.creationTimestamp, Date.now()),
      };
  return (
    <Section title={`${troubled ? "Refused, waiting or failing" : "Pods"}: ${pods.length}`}>
      <Table
        name={troubled ? "troubled" : "pods"}
        items={pods.sort(
          (a, b) =>
            (troubled && Date.parse(b.status.since) - Date.parse(a.status.since)) || byName(a, b),
        )}
        keyOf={({ metadata }) => metadata.uid}
        empty={search.text ? "No other pod matches." : "None."}
        columns={{
          Pod: ({ metadata }) => keyOf(metadata),
          ...POD_COLUMNS,
          ...last,
        }}
      />
    </Section>
  );
}

export function Trouble({ pod }: { pod: StoredPod }): VNode {
  const { reason, message, warnings = [], crashLoop } = pod.status;
  const { waiting } = faringOf(pod);
  const exit = crashLoop?.exit && `it last ended with ${crashLoop.exit}`;
  return (
    <>
      <b>{crashLoop ? waiting : (reason ?? waiting)}</b>{" "}
      {[exit, message, ...warnings].filter(Boolean).join("; ")}
    </>
  );
}

/** `held` is in the order of its ports. */
function freePortFor(claim: Claim, held: readonly HeldPort[]): number | undefined {
  let { hostPort } = claim;
  for (const each of held)
    if (overlap(each, { ...claim, hostPort })) hostPort = each.hostPort + each.count;
  return hostPort + claim.count - 1 <= LAST_PORT ? hostPort : undefined;
}

function Why({ pod, held }: { pod: StoredPod; held: HeldPort[] }): VNode {
  const { state, since, reason, message, ports } = pod.status;
  if (state !== "Refused" && state !== "Waiting") return <Trouble pod={pod} />;
  const fixed = ports.filter(({ hostPort }) => hostPort > 0);
  const holders = held.filter((each) => fixed.some((port) => overlap(each, port)));
  const conflicts = holders.slice(0, MOST_HOLDERS).map((each) => {
    const wanted = fixed.find((port) => overlap(each, port));
    return { ...each, freePort: wanted && freePortFor(wanted, held) };
  });
  const now = fixed.length > 0;
  // With the holders of now beside it, those of then would only mislead.
  const aboutPorts =
    now && reason === "HostPortConflict" && !/requested: |no room for/.test(message ?? "");
  return (
    <>
      {now && <Now conflicts={conflicts} more={holders.length - conflicts.length} />}
      <Past time={since} reason={reason} message={aboutPorts ? "" : message} />
    </>
  );
}
