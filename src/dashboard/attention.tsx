// The answer to "is anything wrong?", as the service gives it.
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import type { Problem } from "../client";
import { nameOfObject } from "../core/fleet/reasons";
import { plural } from "../core/text";
import type { ProblemList, RefusalList } from "../protocol/schemas";
import { age } from "../protocol/wording";
import { href, toPod, toPool, toWorkload } from "./address";
import { IsOld } from "./live";
import { Badge, Section, Table } from "./parts";

export function Attention({
  problems,
  refusals,
}: {
  problems: ProblemList;
  refusals: RefusalList;
}): VNode {
  const wasOrIs = useContext(IsOld) ? "needed" : "needs";
  const { total } = problems.metadata;
  const refused = refusals.items.reduce((sum, { pods }) => sum + pods, 0);
  return (
    <Section
      title={total === 0 ? `Nothing ${wasOrIs} attention` : `What ${wasOrIs} attention: ${total}`}
    >
      <ProblemTable
        problems={problems.items}
        empty="Every part of the service has answered, and none has a problem."
      />
      {refused > 0 && (
        <p>
          <a href={href("/refusals", { state: "Refused" })}>
            {refusals.more && "Over "}
            {plural(refused, "refusal")} in the last hour
          </a>
        </p>
      )}
    </Section>
  );
}

/** Nothing if there are none. */
export function Problems({ problems }: { problems: readonly Problem[] }): VNode | false {
  return (
    problems.length > 0 && (
      <Section title={plural(problems.length, "problem")}>
        <ProblemTable problems={problems} />
      </Section>
    )
  );
}

function ProblemTable({
  problems,
  empty,
}: {
  problems: readonly Problem[];
  empty?: string;
}): VNode {
  return (
    <Table
      name="problems"
      rows={10}
      items={problems}
      keyOf={({ reason, message }) => `${reason} ${message}`}
      empty={empty}
      columns={{
        Problem: ({ reason, severity, since }) => (
          <>
            <Badge state={reason} tone={severity} />
            <p class="soft">
              {severity}, for {age(since, Date.now())}
            </p>
          </>
        ),
        Of: ({ object }) => <ObjectLink object={object} />,
        What: ({ message, advice }) => (
          <>
            <p>{message}</p>
            <p class="soft">Next: {advice}</p>
          </>
        ),
      }}
    />
  );
}

function ObjectLink({ object }: Pick<Problem, "object">): VNode {
  const { kind, name, namespace = "", node = "" } = object;
  const address = {
    Service: undefined,
    Node: href(`/nodes/${name}`),
    Pool: toPool(node, name),
    Pod: toPod(node, { namespace, name }),
    Workload: toWorkload({ namespace, name }),
  }[kind];
  const text = `${nameOfObject(object)}${node && kind !== "Node" ? ` on ${node}` : ""}`;
  return address ? <a href={address}>{text}</a> : <span>{text}</span>;
}
