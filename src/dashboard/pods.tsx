// A node's pods, in two tables: those that need a look, and the rest.
import type { ComponentChildren, VNode } from "preact";
import { useContext } from "preact/hooks";
import { isTrouble } from "../core/pod/health";
import { isFinished, keyOf } from "../core/pod/record";
import { describeClaim, overlap } from "../core/ports/claim";
import type { HeldPort } from "../core/values";
import type { StoredPod } from "../protocol/schemas";
import { age, faringOf } from "../protocol/wording";
import { IsOld } from "./live";
import { Badge, describeHolder, describePorts, Past, Section, Table } from "./parts";
import { matches, naturally, type Search } from "./search";

const MOST_HOLDERS = 20;

function stateOf({ status: { state, phase } }: StoredPod): string {
  if (state === "Ended") return isFinished(phase) ? phase : state;
  return state === "Running" ? phase : state;
}

function isTroubled(pod: StoredPod): boolean {
  return (
    ["Refused", "Waiting", "Failed"].includes(stateOf(pod)) ||
    pod.status.warnings !== undefined ||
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
    (pod) =>
      isTroubled(pod) === troubled &&
      matches(search, [keyOf(pod.metadata), stateOf(pod)], pod.status.ports),
  );
  if (troubled && pods.length === 0) return null;
  const byName = (a: StoredPod, b: StoredPod): number =>
    naturally(keyOf(a.metadata), keyOf(b.metadata));
  const last: Record<string, (pod: StoredPod) => ComponentChildren> = troubled
    ? { Why: (pod) => <Why pod={pod} held={held} /> }
    : {
        "Kept by": ({ status: { workload } }) => workload && `${workload.kind} ${workload.name}`,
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
          State: (pod) => <Badge state={stateOf(pod)} />,
          Ready: (pod) => ({ true: "yes", false: "no", undefined: "" })[`${faringOf(pod).ready}`],
          Restarts: (pod) => faringOf(pod).restarts?.toString(),
          Ports: ({ status }) => describePorts(status.ports),
          ...last,
        }}
      />
    </Section>
  );
}

function Why({ pod, held }: { pod: StoredPod; held: HeldPort[] }): VNode {
  const {
    state,
    since,
    reason = faringOf(pod).waiting,
    message,
    warnings = [],
    ports,
  } = pod.status;
  const isOld = useContext(IsOld);
  if (state !== "Refused" && state !== "Waiting")
    return (
      <>
        <b>{reason}</b> {[message, ...warnings].filter(Boolean).join("; ")}
      </>
    );
  const fixed = ports.filter(({ hostPort }) => hostPort > 0);
  const holders = held.filter((each) => fixed.some((port) => overlap(each, port)));
  const lines = holders
    .slice(0, MOST_HOLDERS)
    .map((each) => `${describeClaim(each)} is held by ${describeHolder(each.holder)}`);
  if (holders.length > MOST_HOLDERS) lines.push(`and ${holders.length - MOST_HOLDERS} more`);
  const now =
    fixed.length > 0 && !isOld && (lines.join("; ") || "nobody holds the ports that it named");
  // With the holders of now beside it, those of then would only mislead.
  const aboutPorts =
    now && reason === "HostPortConflict" && !/requested: |no room for/.test(message ?? "");
  return (
    <>
      {now && (
        <p>
          <b>Now:</b> {now}.
        </p>
      )}
      <Past time={since} reason={reason} message={aboutPorts ? "" : message} />
    </>
  );
}
