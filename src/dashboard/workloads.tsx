import type { VNode } from "preact";
import { collect } from "../client";
import { keyOf } from "../core/pod/record";
import { plural } from "../core/text";
import type { StoredWorkload } from "../protocol/schemas";
import { desiredOf, rolloutOf } from "../protocol/wording";
import { href, param } from "./address";
import { Shown, useLive } from "./live";
import { Badge, SearchBox, Section, Table } from "./parts";
import { naturally } from "./search";
import { useSession } from "./session";

const nameOf = ({ metadata }: StoredWorkload): string => keyOf(metadata);

function imagesOf({ spec }: StoredWorkload): string {
  const { containers = [] } = spec.template.spec;
  return containers.map(({ image }) => image).join(", ");
}

export function WorkloadsPage(): VNode {
  const { client } = useSession();
  const live = useLive("", (signal) => collect(client.workloads({ signal })));
  const text = param("q").trim().toLowerCase();
  const isStuck = (workload: StoredWorkload): number =>
    Number(rolloutOf(workload).word === "Stuck");
  return (
    <>
      <h1>Workloads</h1>
      <SearchBox label="Search by name, kind, image or state" example="web or stuck" />
      <Shown live={live}>
        {(all) => {
          const workloads = all
            .filter((each) =>
              [nameOf(each), each.kind, imagesOf(each), rolloutOf(each).word].some((word) =>
                word.toLowerCase().includes(text),
              ),
            )
            .sort((a, b) => isStuck(b) - isStuck(a) || naturally(nameOf(a), nameOf(b)));
          return (
            <Section title={plural(workloads.length, "workload")}>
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
                      <a
                        href={href("/", {
                          q: `${each.metadata.namespace}/${each.metadata.name.slice(0, 46)}`,
                        })}
                      >
                        {nameOf(each)}
                      </a>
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
                      <Badge state={rolloutOf(each).word} /> {rolloutOf(each).message}
                      {each.status.warnings?.map((warning) => (
                        <p key={warning} class="warning">
                          {warning}
                        </p>
                      ))}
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
