import type { VNode } from "preact";
import type { Client } from "../client";
import { groupBy } from "../core/collections";
import { keyOf } from "../core/pod/record";
import { compareText } from "../core/text";
import type { Refusal } from "../core/values";
import type { RefusalList } from "../protocol/schemas";
import { here, param, toPod } from "./address";
import { Shown, useLive } from "./live";
import { Badge, describePorts, NodeLink, Now, Past, SearchBox, Table, Warnings } from "./parts";
import { matches, parseSearch, partOf, type Search } from "./search";
import { useSession } from "./session";

const STATES = ["Refused", "Waiting"] as const;

/** By port, by name and by reason, as far as the search can be each. */
export async function findRefusals(
  client: Client,
  search: Search,
  options: { state?: Refusal["state"]; signal: AbortSignal },
): Promise<RefusalList> {
  const part = partOf(search);
  const filters = search.text
    ? [search.ports, part && { pod: part }, !search.ports && { reason: part }]
    : [{}];
  const lists = await Promise.all(
    filters.flatMap((filter) => (filter ? client.refusals({ ...filter, ...options }) : [])),
  );
  const found = lists
    .flatMap(({ items }) => items)
    .filter((each) => matches(search, [keyOf(each), each.reason], each.ports));
  return {
    kind: "RefusalList",
    items: Array.from(groupBy(found, identify).values(), ([first]) => first ?? [])
      .flat()
      .sort((a, b) => compareText(b.time, a.time)),
    more: lists.some(({ more }) => more),
    unanswered: [...new Set(lists.flatMap(({ unanswered }) => unanswered))],
  };
}

const identify = (each: Refusal): string => `${each.node} ${keyOf(each)} ${each.state}`;

export function RefusalsPage(): VNode {
  const { client } = useSession();
  const search = parseSearch(param("q"));
  const state = STATES.find((each) => each === param("state"));
  const live = useLive(`${state} ${search.text}`, (signal) =>
    findRefusals(client, search, { state, signal }),
  );
  return (
    <>
      <h1>Refusals and waiting pods</h1>
      <SearchBox label="Search by pod, reason or port" example="web or 8080" />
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

export function RefusalTable({ list }: { list: RefusalList }): VNode {
  return (
    <>
      <Warnings
        texts={list.unanswered.map(
          (part) => `The refusals of ${part} are missing, since it did not answer.`,
        )}
      />
      <Table
        name="refusals"
        items={list.items}
        keyOf={identify}
        empty="None."
        columns={{
          Pod: (each) => (
            <>
              {each.node ? <a href={toPod(each.node, each)}>{keyOf(each)}</a> : keyOf(each)}
              {each.pods > 1 && <p class="soft">and {each.pods - 1} more replicas</p>}
            </>
          ),
          Node: ({ node }) => (node ? <NodeLink name={node} /> : "none found"),
          State: ({ state, count }) => (
            <>
              <Badge state={state} />
              {count > 1 && `×${count}`}
            </>
          ),
          Ports: ({ ports }) => describePorts(ports),
          Why: (each) => (
            <>
              {each.conflicts && <Now conflicts={each.conflicts} />}
              <Past {...each} />
            </>
          ),
        }}
      />
      {list.more && (
        <p class="soft">These are the newest {list.items.length}. Search to find older ones.</p>
      )}
    </>
  );
}
