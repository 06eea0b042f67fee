// One workload: how it stands, its replicas with their ports and logs, and its history.
import type { VNode } from "preact";
import { type Client, collect, type Problem } from "../client";
import { keyOf, type PodName } from "../core/pod/record";
import type { StoredPod, StoredWorkload, WorkloadRevision } from "../protocol/schemas";
import { desiredOf, rolloutOf, statusOfWorkload } from "../protocol/wording";
import { here, param, toPod } from "./address";
import { Problems } from "./attention";
import { Shown, useLive } from "./live";
import { Log } from "./log";
import { Badges, NodeLink, rowsWanted, Section, Table, Warnings, When } from "./parts";
import { isTroubled, POD_COLUMNS, Trouble } from "./pods";
import { naturally } from "./search";
import { useSession } from "./session";

interface WorkloadState {
  workload: StoredWorkload;
  revisions: WorkloadRevision[];
  problems: Problem[];
  pods: StoredPod[];
  more: boolean;
  unanswered: string[];
}

async function load(client: Client, name: PodName, signal: AbortSignal): Promise<WorkloadState> {
  const [workload, revisions, { items }] = await Promise.all([
    client.getWorkload(name, { signal }),
    collect(client.revisions(name, { signal })),
    client.problems({ signal }),
  ]);
  const problems = items.filter(
    ({ object }) =>
      object.namespace === name.namespace &&
      (object.kind === "Workload" ? object.name : object.workload) === name.name,
  );
  const [pods, unanswered]: [StoredPod[], string[]] = [[], []];
  let token: string | undefined;
  do {
    const { items, metadata } = await client.replicas(name, { continue: token, signal });
    pods.push(...items);
    unanswered.push(...(metadata.unanswered ?? []));
    token = metadata.continue;
  } while (token && pods.length < rowsWanted("replicas"));
  return { workload, revisions, problems, pods, unanswered, more: token !== undefined };
}

export function WorkloadPage({ name }: { name: PodName }): VNode {
  const { client } = useSession();
  const live = useLive(`${keyOf(name)} ${rowsWanted("replicas")}`, (signal) =>
    load(client, name, signal),
  );
  return (
    <>
      <h1>{keyOf(name)}</h1>
      <Shown live={live}>
        {({ workload, revisions, problems, pods, more, unanswered }) => {
          const logged = pods.find(({ metadata }) => metadata.name === param("log"));
          return (
            <>
              <p>
                <Badges states={statusOfWorkload(workload)} /> {workload.kind},{" "}
                {workload.status.readyReplicas}/{desiredOf(workload)} ready:{" "}
                {rolloutOf(workload).message}
              </p>
              <Warnings texts={[...(workload.status.warnings ?? []), ...unanswered]} />
              <Problems problems={problems} />
              <Replicas pods={pods} more={more} />
              {logged && <Log key={logged.metadata.uid} pod={logged} />}
              <History revisions={revisions} />
            </>
          );
        }}
      </Shown>
    </>
  );
}

function Replicas({ pods, more }: Pick<WorkloadState, "pods" | "more">): VNode {
  const { role } = useSession();
  const mayReadLogs = role === "admin" || role === "scheduler";
  const nodeOf = ({ spec }: StoredPod): string => spec.nodeName ?? "";
  const troubledFirst = (a: StoredPod, b: StoredPod): number =>
    Number(isTroubled(b)) - Number(isTroubled(a)) || naturally(nodeOf(a), nodeOf(b));
  return (
    <Section title="Replicas">
      <Table
        name="replicas"
        items={more ? pods : pods.toSorted(troubledFirst)}
        more={more ? {} : undefined}
        keyOf={({ metadata }) => metadata.uid}
        empty="None."
        columns={{
          Pod: (pod) => <a href={toPod(nodeOf(pod), pod.metadata)}>{pod.metadata.name}</a>,
          Node: (pod) => <NodeLink name={nodeOf(pod)} />,
          ...POD_COLUMNS,
          Version: ({ status }) =>
            `${status.workload?.version}${status.allocated ? ", allocated" : ""}`,
          Why: (pod) => isTroubled(pod) && <Trouble pod={pod} />,
          Log: ({ metadata }) => mayReadLogs && <a href={here({ log: metadata.name })}>Logs</a>,
        }}
      />
      {!mayReadLogs && <p class="soft">The role {role} may not read logs.</p>}
    </Section>
  );
}

function History({ revisions }: Pick<WorkloadState, "revisions">): VNode {
  return (
    <Section title="History">
      <Table
        name="history"
        items={revisions}
        keyOf={({ version }) => version}
        columns={{
          Revision: (each) => `${each.revision}${each === revisions[0] ? " (current)" : ""}`,
          Version: ({ version }) => version,
          Images: ({ images }) => images.join(", "),
          Since: ({ createdAt }) => createdAt && <When time={createdAt} />,
          Served: ({ served }) => (served ? "yes" : "no"),
          Cause: ({ cause }) => cause,
        }}
      />
    </Section>
  );
}
