import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { groupBy } from "../core/collections";
import { own } from "../core/json";
import {
  describeClaim,
  describeRange,
  LAST_PORT,
  type PortRange,
  parseRange,
  rangeOf,
  widthOf,
} from "../core/ports/claim";
import { abridge } from "../core/text";
import type { HeldPort } from "../core/values";
import { here, param, replaceAddress } from "./address";
import { describeHolder, type Pool } from "./parts";
import type { Search } from "./search";

/** Each stretch gets the same width: on one scale, the ports that people use most would be a speck. */
const WHOLE = [1, 1024, 10_000, 20_000, 32_768, 49_152, LAST_PORT + 1];
/** Marks that would fall on one another are drawn as one. */
const SLOTS = 60;
const MOST_ROWS = 4;
const LANES = { Pod: "Held", Reservation: "Reserved", Listener: "Listening" };

interface Mark extends PortRange {
  text: string;
}

export function PortMap({
  held,
  pools,
  search: { ports },
}: {
  held: HeldPort[];
  pools: Pool[];
  search: Search;
}): VNode {
  const [chosen, choose] = useState<string>();
  const searched =
    ports?.port && ports.lastPort !== ports.port ? `${ports.port}-${ports.lastPort}` : "";
  const zoom = parseRange(param("zoom") || searched);
  const view = zoom && widthOf(zoom) < LAST_PORT ? zoom : undefined;
  const stops = view ? [view.first, view.last + 1] : WHOLE;
  const percent = (port: number): number => {
    const index = Math.max(
      0,
      Math.min(
        stops.findLastIndex((stop) => stop <= port),
        stops.length - 2,
      ),
    );
    const [from = 0, to = 1] = stops.slice(index);
    return Math.max(
      0,
      Math.min(100, ((index + (port - from) / (to - from)) * 100) / (stops.length - 1)),
    );
  };
  const lanes: [kind: string, title: string, Mark[]][] = [
    ...Object.entries(LANES).map(([kind, title]): [string, string, Mark[]] => [
      kind,
      title,
      held
        .filter(({ holder }) => holder.kind === kind)
        .map((each) => ({
          ...rangeOf(each),
          text: `${describeClaim(each)}: ${describeHolder(each.holder)}`,
        })),
    ]),
    [
      "Pool",
      "Pools",
      pools.map((pool) => ({
        ...pool,
        text: `pool ${pool.name}, ${describeRange(pool)}: ${pool.used} of ${widthOf(pool)} used`,
      })),
    ],
  ];
  const drawn = lanes.map(([kind, title, marks]) => ({
    kind,
    title,
    marks: merged(
      marks.filter((mark) => !view || (mark.last >= view.first && mark.first <= view.last)),
      percent,
    ),
  }));
  // By its place, so that what it says is always what is there now.
  const mark = drawn.flatMap(({ kind, marks }) =>
    marks.filter((each) => `${kind} ${describeRange(each)}` === chosen),
  )[0];
  const zoomTo = (range: string): void => replaceAddress(here({ zoom: range }));
  return (
    <>
      <div class="map">
        {drawn.map(({ kind, title, marks }) => (
          <Lane
            key={kind}
            {...{ kind, title, marks, percent, chosen: mark }}
            choose={(each) => choose(`${kind} ${describeRange(each)}`)}
          />
        ))}
        <span />
        <div class="ticks">
          {stops.map((port, at) => (
            <span key={port}>{at === stops.length - 1 ? port - 1 : port}</span>
          ))}
        </div>
      </div>
      <p class="readout" aria-live="polite">
        {mark?.text ?? (
          <span class="soft">Touch a mark to name it, or Tab to a row and use the arrow keys.</span>
        )}{" "}
        {mark && (
          <button type="button" onClick={() => zoomTo(describeRange(around(mark)))}>
            Zoom in
          </button>
        )}
      </p>
      <label class="zoom">
        Zoom to a range
        <input
          placeholder="7000-7999"
          value={param("zoom")}
          onInput={({ currentTarget }) => zoomTo(currentTarget.value)}
        />
        {param("zoom").trim() && !zoom && (
          <span class="warning" role="status">
            That is no range: write it as 7000-7999, within 1-{LAST_PORT}.
          </span>
        )}
        {view && (
          <button type="button" onClick={() => zoomTo(`1-${LAST_PORT}`)}>
            All ports
          </button>
        )}
      </label>
    </>
  );
}

function around({ first, last }: PortRange): PortRange {
  const margin = Math.max(0, Math.ceil((20 - (last - first)) / 2));
  return { first: Math.max(1, first - margin), last: Math.min(LAST_PORT, last + margin) };
}

function merged(marks: readonly Mark[], percent: (port: number) => number): Mark[] {
  const slot = (port: number): number => Math.floor((percent(port) * SLOTS) / 100);
  return Array.from(
    groupBy(marks, ({ first, last }) => `${slot(first)} ${slot(last)}`).values(),
    (group) => ({
      first: group.reduce((least, { first }) => Math.min(least, first), LAST_PORT),
      last: group.reduce((most, { last }) => Math.max(most, last), 1),
      text: abridge(
        group.map(({ text }) => text),
        4,
        "; ",
      ),
    }),
  ).sort((a, b) => a.first - b.first || b.last - a.last);
}

/** A mark that lies within or across another gets a row below it. */
function rowsOf(marks: readonly Mark[]): number[] {
  const ends: number[] = [];
  return marks.map(({ first, last }) => {
    const free = ends.findIndex((end) => end < first);
    const row = free < 0 ? Math.min(ends.length, MOST_ROWS - 1) : free;
    ends[row] = Math.max(last, ends[row] ?? 0);
    return row;
  });
}

interface LaneProps {
  kind: string;
  title: string;
  marks: Mark[];
  percent(port: number): number;
  chosen: Mark | undefined;
  choose(mark: Mark): void;
}

/** One stop for Tab. A mark is too thin for a finger, so a touch takes the nearest. */
function Lane({ kind, title, marks, percent, chosen, choose }: LaneProps): VNode {
  const current = chosen ? Math.max(0, marks.indexOf(chosen)) : 0;
  const rows = rowsOf(marks);
  const depth = 1 + Math.max(0, ...rows);
  const onTouch = ({ currentTarget, target, clientX }: PointerEvent): void => {
    if (!(currentTarget instanceof HTMLElement) || target !== currentTarget) return;
    const { left, width } = currentTarget.getBoundingClientRect();
    const at = ((clientX - left) * 100) / width;
    const distance = ({ first, last }: Mark): number =>
      Math.max(percent(first) - at, at - percent(last + 1));
    const [nearest] = marks.toSorted((a, b) => distance(a) - distance(b));
    if (nearest) choose(nearest);
  };
  const onKey = (event: KeyboardEvent): void => {
    const { previousElementSibling: ArrowLeft, nextElementSibling: ArrowRight } =
      event.currentTarget as HTMLElement;
    const next = own({ ArrowLeft, ArrowRight }, event.key);
    if (next instanceof HTMLElement) next.focus();
  };
  return (
    <>
      <span>{title}</span>
      <div class={`lane ${kind}`} role="toolbar" aria-label={title} onPointerDown={onTouch}>
        {marks.map((mark, index) => (
          <button
            key={`${mark.first} ${mark.last}`}
            type="button"
            aria-label={mark.text}
            title={mark.text}
            class={mark === chosen ? "chosen" : ""}
            tabIndex={index === current ? 0 : -1}
            style={{
              left: `min(${percent(mark.first)}%, 100% - var(--thinnest))`,
              width: `calc(${percent(mark.last + 1) - percent(mark.first)}% - 2px)`,
              top: `${10 + (80 * (rows[index] ?? 0)) / depth}%`,
              height: `calc(${80 / depth}% - 1px)`,
            }}
            onFocus={() => choose(mark)}
            onClick={() => choose(mark)}
            onKeyDown={onKey}
          />
        ))}
      </div>
    </>
  );
}
