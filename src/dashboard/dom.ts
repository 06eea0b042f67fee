// Strings only ever become text nodes, so nothing that a user wrote can become markup.

export type Child = Node | string | false | undefined;

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(
  tag: string,
  attributes: Record<string, string> = {},
  ...children: Child[]
): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill<E extends Element>(
  element: E,
  attributes: Record<string, string>,
  children: Child[],
): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** Leaves the page alone if nothing has changed, so that a refresh takes no focus or selection. */
export function update(parent: Element, ...children: Child[]): void {
  const fresh = h("div", {}, ...children);
  const same =
    fresh.childNodes.length === parent.childNodes.length &&
    [...fresh.childNodes].every((child, index) =>
      child.isEqualNode(parent.childNodes[index] ?? null),
    );
  if (same) return;
  const focused = parent.contains(document.activeElement)
    ? document.activeElement?.getAttribute("href")
    : undefined;
  parent.replaceChildren(...fresh.childNodes);
  if (focused)
    [...parent.querySelectorAll("a")]
      .find((link) => link.getAttribute("href") === focused)
      ?.focus();
}

export const badge = (state: string): HTMLElement => h("span", { class: `badge ${state}` }, state);
export const note = (text: string): HTMLElement => h("p", { class: "soft" }, text);
export const section = (title: string, ...children: Child[]): HTMLElement =>
  h("section", {}, h("h2", {}, title), ...children);
export const nodeLink = (name: string): HTMLElement =>
  h("a", { href: `#/nodes/${encodeURIComponent(name)}` }, name);

export function problem(error: unknown): HTMLElement {
  return h(
    "p",
    { class: "error", role: "alert" },
    error instanceof Error ? error.message : String(error),
  );
}

const MOST_ROWS = 200;

export function table<Item>(
  items: readonly Item[],
  empty: string,
  columns: Record<string, (item: Item) => Child | Child[]>,
): HTMLElement {
  if (items.length === 0) return note(empty);
  const shown = items.slice(0, MOST_ROWS);
  const filled = Object.entries(columns)
    .map(([title, cell]) => ({
      title,
      cells: shown.map((item) => [cell(item)].flat().filter(Boolean)),
    }))
    .filter(({ cells }) => cells.some((content) => content.length > 0));
  const row = (_: Item, index: number): HTMLElement =>
    h(
      "tr",
      {},
      ...filled.map(({ title, cells: { [index]: content = [] } }) =>
        h(
          "td",
          { "data-title": title, class: content.length > 0 ? "" : "blank" },
          h("div", {}, ...content),
        ),
      ),
    );
  const head = h("tr", {}, ...filled.map(({ title }) => h("th", { scope: "col" }, title)));
  return h(
    "div",
    {},
    h("table", {}, h("thead", {}, head), h("tbody", {}, ...shown.map(row))),
    items.length > MOST_ROWS &&
      note(`Showing ${MOST_ROWS} of ${items.length}. Search to narrow it down.`),
  );
}
