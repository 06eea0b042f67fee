// What the pages are made of. Users' text only ever becomes text nodes.

import type { ComponentChildren, VNode } from "preact";
import { useContext } from "preact/hooks";
import { holderName } from "../core/pod/holder";
import { describeClaim, describeRange, type PortRange, widthOf } from "../core/ports/claim";
import { abridge } from "../core/text";
import type { Claim, Conflict, Holder } from "../core/values";
import { age, holderKind } from "../protocol/wording";
import { currentPath, here, href, param, replaceAddress, toPool } from "./address";
import { IsOld } from "./live";

/** Without a `tone`, its state gives its colour. */
export function Badge({ state, tone = state }: { state: string; tone?: string }): VNode {
  return useContext(IsOld) ? (
    <span class="badge">was {state}</span>
  ) : (
    <span class={`badge ${tone.replace(/\(.*/, "")}`}>{state}</span>
  );
}

export function Badges({ states }: { states: string[] }): VNode {
  return (
    <>
      {states.map((state) => (
        <Badge key={state} state={state} />
      ))}
    </>
  );
}

export function Warnings({ texts = [] }: { texts: readonly string[] | undefined }): VNode {
  return (
    <>
      {texts.map((text) => (
        <p key={text} class="warning">
          {text}
        </p>
      ))}
    </>
  );
}

/** Who holds the ports that a pod named, and where it would fit. */
export function Now({
  conflicts,
  more = 0,
}: {
  conflicts: readonly Conflict[];
  more?: number;
}): VNode | false {
  const lines = conflicts.map(
    (each) =>
      `${describeClaim(each)} is held by ${describeHolder(each.holder)}${each.freePort ? `; ${each.freePort} is free` : ""}`,
  );
  return (
    !useContext(IsOld) && (
      <p>
        <b>Now:</b> {lines.join("; ") || "nobody holds the ports that it named"}
        {more > 0 && `; and ${more} more`}.
      </p>
    )
  );
}

export function NodeLink({ name, search }: { name: string; search?: string }): VNode {
  return <a href={href(`/nodes/${name}`, { q: search })}>{name}</a>;
}

export function Section({
  title,
  children,
}: {
  title: string;
  children: ComponentChildren;
}): VNode {
  return (
    <section>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function SearchBox({ label, example }: { label: string; example: string }): VNode {
  return (
    <label>
      {label}
      <input
        type="search"
        autocapitalize="off"
        maxLength={253}
        placeholder={example}
        value={param("q")}
        onInput={({ currentTarget }) =>
          replaceAddress(href(currentPath(), { q: currentTarget.value, state: param("state") }))
        }
      />
    </label>
  );
}

export function When({ time }: { time: string }): VNode {
  return (
    <time dateTime={time}>
      {new Date(time).toLocaleString(undefined, { dateStyle: "short", timeStyle: "medium" })}
    </time>
  );
}

/** A refusal's message tells of the moment when it was made. The port that it suggested may be gone. */
export function Past({
  time,
  reason,
  message = "",
}: {
  time: string;
  reason?: string;
  message?: string;
}): VNode {
  return (
    <p>
      <span class="soft">
        At <When time={time} /> ({age(time, Date.now())} ago):
      </span>{" "}
      <b>{reason}</b> {withoutSuggestions(message)}
    </p>
  );
}

export function withoutSuggestions(message: string): string {
  return message.replace(/; [\d-]+ is free/g, "");
}

export function describeHolder(holder: Holder): string {
  return `${holderKind(holder).toLowerCase()} ${holderName(holder).replace(/^container /, "")}`;
}

export function describePorts(ports: readonly Claim[]): string {
  return abridge(ports.map(describeClaim), 20);
}

export type Pool = PortRange & { name: string; used: number };
export function PoolUse({ pool, node }: { pool: Pool; node: string }): VNode {
  return (
    <p class="pool">
      <a href={toPool(node, pool.name)}>{pool.name}</a> {describeRange(pool)}: {pool.used} of{" "}
      {widthOf(pool)} used
    </p>
  );
}

const PAGE_ROWS = 50;

interface TableProps<Item> {
  /** Names its page in the URL. */
  name: string;
  items: readonly Item[];
  /** A row that keeps its key keeps its selection and focus. */
  keyOf(item: Item): string;
  empty?: string;
  /** On one page. */
  rows?: number;
  columns: Record<string, (item: Item) => ComponentChildren>;
  /** For a list that goes on past `items`. */
  more?: { total?: number };
}

/** How many items a table needs, to show its page and to know whether another follows. */
export function rowsWanted(name: string): number {
  return pageOf(name) * PAGE_ROWS;
}

function pageOf(name: string): number {
  return /^[1-9]\d{0,3}$/.test(param(name)) ? Number(param(name)) : 1;
}

export function Table<Item>(props: TableProps<Item>): VNode {
  const { name, items, keyOf, empty, columns, more, rows: size = PAGE_ROWS } = props;
  if (items.length === 0) return <p class="soft">{empty}</p>;
  const page = Math.min(pageOf(name), Math.ceil(items.length / size));
  const [from, to] = [(page - 1) * size, Math.min(page * size, items.length)];
  const rows = items.slice(from, to).map((item) => ({
    key: keyOf(item),
    cells: Object.values(columns).map((cell) => cell(item) || ""),
  }));
  const titles = [...Object.keys(columns).entries()].filter(([at]) =>
    rows.some(({ cells }) => cells[at] !== ""),
  );
  const turn = (label: string, by: number, possible: boolean): VNode => (
    <button
      type="button"
      disabled={!possible}
      onClick={({ currentTarget }) => {
        currentTarget.closest("section")?.scrollIntoView();
        replaceAddress(here({ [name]: `${page + by}` }));
      }}
    >
      {label}
    </button>
  );
  return (
    <>
      <table>
        <thead>
          <tr>
            {titles.map(([, title]) => (
              <th key={title} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ key, cells }) => (
            <tr key={key}>
              {titles.map(([at, title]) => (
                <td key={title} data-title={title} class={cells[at] === "" ? "blank" : ""}>
                  <div>{cells[at]}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {(items.length > size || more) && (
        <p class="pager">
          {turn("Previous", -1, page > 1)} {from + 1} to {to} of{" "}
          {more ? (more.total ?? `more than ${items.length}`) : items.length}{" "}
          {turn("Next", 1, to < items.length || more !== undefined)}
        </p>
      )}
    </>
  );
}
