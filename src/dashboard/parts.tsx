// What the pages are made of. Users' text only ever becomes text nodes.

import type { ComponentChildren, VNode } from "preact";
import { useContext } from "preact/hooks";
import { holderName } from "../core/pod/holder";
import { describeClaim, describeRange, type PortRange, widthOf } from "../core/ports/claim";
import { abridge } from "../core/text";
import type { Claim, Holder } from "../core/values";
import type { StoredNode } from "../protocol/schemas";
import { age, conditionsOf, holderKind } from "../protocol/wording";
import { currentPath, here, href, param, replaceAddress } from "./address";
import { IsOld } from "./live";

export function Badge({ state }: { state: string }): VNode {
  return useContext(IsOld) ? (
    <span class="badge">was {state}</span>
  ) : (
    <span class={`badge ${state}`}>{state}</span>
  );
}

export function NodeBadges({ node }: { node: StoredNode }): VNode {
  const conditions = conditionsOf(node);
  return (
    <>
      {(conditions.length > 0 ? conditions : ["Ready"]).map((state) => (
        <Badge key={state} state={state} />
      ))}
    </>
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
export const isFull = (pool: Pool): boolean => pool.used >= widthOf(pool);

export function PoolUse({ pool, node }: { pool: Pool; node: string }): VNode {
  return (
    <p class="pool">
      <a href={href(`/nodes/${node}`, { q: pool.name })}>{pool.name}</a> {describeRange(pool)}:{" "}
      {pool.used} of {widthOf(pool)} used {isFull(pool) && <Badge state="Full" />}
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
  columns: Record<string, (item: Item) => ComponentChildren>;
  /** For a list that goes on past `items`. */
  more?: { total?: number };
}

/** How many items a table needs, to show its page and to know whether another follows. */
export function rowsWanted(name: string): number {
  return (Number(param(name)) || 1) * PAGE_ROWS;
}

export function Table<Item>({ name, items, keyOf, empty, columns, more }: TableProps<Item>): VNode {
  if (items.length === 0) return <p class="soft">{empty}</p>;
  const page = Math.max(
    1,
    Math.min(Math.floor(Number(param(name))) || 1, Math.ceil(items.length / PAGE_ROWS)),
  );
  const [from, to] = [(page - 1) * PAGE_ROWS, Math.min(page * PAGE_ROWS, items.length)];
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
      onClick={() => replaceAddress(here({ [name]: `${page + by}` }))}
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
      {(items.length > PAGE_ROWS || more) && (
        <p class="pager">
          {turn("Previous", -1, page > 1)} {from + 1} to {to} of{" "}
          {more ? (more.total ?? `more than ${items.length}`) : items.length}{" "}
          {turn("Next", 1, to < items.length || more !== undefined)}
        </p>
      )}
    </>
  );
}
