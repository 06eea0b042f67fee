import type { VNode } from "preact";
import type { LedgerEvent } from "../core/values";
import { Section, Table, When, withoutSuggestions } from "./parts";

export function Events({
  events,
  more,
  live,
  empty,
}: {
  empty: string;
  events: LedgerEvent[];
  more: boolean;
  live: boolean;
}): VNode {
  return (
    <Section title={`Events, newest first${live ? " (live)" : ""}`}>
      <Table
        name="events"
        items={events}
        more={more ? {} : undefined}
        keyOf={({ revision, firstRevision = revision }) => `${firstRevision}`}
        empty={empty}
        columns={{
          Time: ({ lastTimestamp }) => <When time={lastTimestamp} />,
          Pod: ({ involvedObject: { kind, namespace, name } }) =>
            kind === "Pod" && `${namespace}/${name}`,
          Reason: ({ type, reason, count }) => (
            <span class={type === "Warning" ? "warning" : ""}>
              {count > 1 ? `${reason} ×${count}` : reason}
            </span>
          ),
          Message: ({ message }) => withoutSuggestions(message),
        }}
      />
    </Section>
  );
}
