import type { VNode } from "preact";
import { keyOf } from "../core/pod/record";
import type { PortSearch } from "../core/ports/claim";
import type { Refusal } from "../core/values";
import type { RefusalList } from "../protocol/schemas";
import { here, href, param } from "./address";
import { Shown, useLive } from "./live";
import { Badge, describePorts, NodeLink, Past, SearchBox, Table } from "./parts";
import { parseSearch, type Search } from "./search";
import { useSession } from "./session";

const STATES = ["Refused", "Waiting"] as const;

export function refusalFilter({ text, ports }: Search): PortSearch & { pod?: string } {
  return ports ?? { pod: text || undefined };
}

export function refusalLink(refusal: Refusal): string {
  return href(refusal.node ? `/nodes/${refusal.node}` : "/refusals", { q: keyOf(refusal) });
}

export function RefusalsPage(): VNode {
  const { client } = useSession();
  const search = parseSearch(param("q"));
  const state = STATES.find((each) => each === param("state"));
  const live = useLive(`${state} ${search.text}`, (signal) =>
    client.refusals({ ...refusalFilter(search), state, signal }),
  );
  return (
    <>
      <h1>Refusals and waiting pods</h1>
      <SearchBox label="Search by pod or port" example="web or 8080" />
      <nav aria-label="Which">
        {[undefined, ...STATES].map((each) => (
          <a
            key={each}
            href={here({ state: each })}
            aria-current={each === state ? "page" : undefined}
          >
            {each ?? "Both"}
          </a>
        ))}
      </nav>
      <Shown live={live}>
        {(list) => (
          <section>
            <RefusalTable list={list} />
          </section>
        )}
      </Shown>
    </>
  );
}

export function Unanswered({ list: { unanswered } }: { list: RefusalList }): VNode | false {
  return (
    unanswered.length > 0 && (
      <p class="warning">
        The refusals of these nodes are missing, since they did not answer: {unanswered.join(", ")}.
      </p>
    )
  );
}

export function RefusalTable({ list }: { list: RefusalList }): VNode {
  return (
    <>
      <Unanswered list={list} />
      <Table
        name="refusals"
        items={list.items}
        keyOf={(each) => `${each.node} ${keyOf(each)} ${each.state}`}
        empty="None."
        columns={{
          Pod: (each) => <a href={refusalLink(each)}>{keyOf(each)}</a>,
          Node: ({ node }) => (node ? <NodeLink name={node} /> : "none found"),
          State: ({ state, count }) => (
            <>
              <Badge state={state} />
              {count > 1 && `×${count}`}
            </>
          ),
          Ports: ({ ports }) => describePorts(ports),
          Why: (each) => <Past {...each} />,
        }}
      />
      {list.more && (
        <p class="soft">These are the newest {list.items.length}. Search to find older ones.</p>
      )}
    </>
  );
}
