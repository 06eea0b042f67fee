import type { VNode } from "preact";
import { collect } from "../client";
import { keyOf } from "../core/pod/record";
import { plural } from "../core/text";
import type { StoredWorkload } from "../protocol/schemas";
import { desiredOf, rolloutOf, statusOfWorkload } from "../protocol/wording";
import { param, toWorkload } from "./address";
import { Shown, useLive } from "./live";
import { Badges, SearchBox, Section, Table, Warnings } from "./parts";
import { naturally } from "./search";
import { useSession } from "./session";

const nameOf = ({ metadata }: StoredWorkload): string => keyOf(metadata);

function imagesOf({ spec }: StoredWorkload): string {
  const { containers = [] } = spec.template.spec;
  return containers.map(({ image }) => image).join(", ");
}

export function WorkloadsPage(): VNode {
  const { client } = useSession();
  const live = useLive("", async (signal) => {
    const unanswered: string[] = [];
    const all = await collect(
      client.workloads({ signal, onUnanswered: (error) => unanswered.push(error) }),
    );
    return { all, unanswered };
  });
  const text = param("q").trim().toLowerCase();
  const isStuck = ({ status }: StoredWorkload): number => Number(status.problems !== undefined);
  return (
    <>
      <h1>Workloads</h1>
      <SearchBox label="Search by name, kind, image or state" example="web or stuck" />
      <Shown live={live}>
        {({ all, unanswered }) => {
          const workloads = all
            .filter((each) =>
              [nameOf(each), each.kind, imagesOf(each), ...statusOfWorkload(each)].some((word) =>
                word.toLowerCase().includes(text),
              ),
            )
            .sort((a, b) => isStuck(b) - isStuck(a) || naturally(nameOf(a), nameOf(b)));
          return (
            <Section title={plural(workloads.length, "workload")}>
              <Warnings texts={unanswered.map((error) => `Some may be missing: ${error}`)} />
              <Table
                name="workloads"
                items={workloads}
                keyOf={({ metadata }) => metadata.uid}
                empty={
                  text ? "None matches." : "None yet. Hand one over with portledger apply --keep."
                }
                columns={{
                  Workload: (each) => (
                    <>
                      <a href={toWorkload(each.metadata)}>{nameOf(each)}</a>
                      <p class="soft">
                        {each.kind} of {imagesOf(each)}
                      </p>
                    </>
                  ),
                  Ready: (each) => `${each.status.readyReplicas}/${desiredOf(each)}`,
                  Updated: ({ status }) => `${status.updatedReplicas}`,
                  Available: ({ status }) => `${status.availableReplicas}`,
                  Rollout: (each) => (
                    <>
                      <Badges states={statusOfWorkload(each)} /> {rolloutOf(each).message}
                      <Warnings texts={each.status.warnings} />
                    </>
                  ),
                }}
              />
            </Section>
          );
        }}
      </Shown>
    </>
  );
}
