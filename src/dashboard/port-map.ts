import type { HeldPort, StoredNode } from "../client";
import { describeClaim, describeRange, type PortRange, rangeOf } from "../core/ports/claim";
import { holderName } from "../wire/wording";
import { h, svg } from "./dom";

/** Each stretch gets the same width: on one scale, the ports that people use most would be a speck. */
const STOPS = [1, 1024, 10_000, 20_000, 32_768, 49_152, 65_536];
const SLOTS = 1_000;

const LANES = { Pod: "Held", Reservation: "Reserved", Listener: "Listening" };

export function portMap(node: StoredNode, held: readonly HeldPort[]): HTMLElement {
  const lanes = Object.entries(LANES).map(([kind, title]) => {
    const own = held.filter(({ holder }) => holder.kind === kind);
    return lane(
      title,
      kind,
      own.map((each) => [rangeOf(each), `${describeClaim(each)}: ${holderName(each.holder)}`]),
    );
  });
  const pools = (node.status.pools ?? []).map(
    (pool): Mark => [pool, `pool ${pool.name}, ${describeRange(pool)}: ${pool.used} used`],
  );
  const ticks = STOPS.map((port, index) => {
    const last = index === STOPS.length - 1;
    const anchor = index === 0 ? "start" : last ? "end" : "middle";
    return svg(
      "text",
      { x: `${percent(port)}%`, y: "12", "text-anchor": anchor },
      `${last ? port - 1 : port}`,
    );
  });
  const attributes = {
    class: "map",
    role: "img",
    "aria-label": "The node's ports from 1 to 65535; the table below lists the same",
  };
  return h(
    "div",
    attributes,
    ...lanes.flat(),
    ...lane("Pools", "Pool", pools),
    h("span", {}, "Blank is free"),
    svg("svg", {}, ...ticks),
  );
}

type Mark = [range: PortRange, title: string];

function lane(title: string, kind: string, marks: readonly Mark[]): Element[] {
  // LedgerMeta that would fall on one another are drawn once.
  const slot = (port: number): number => Math.round((percent(port) * SLOTS) / 100);
  const drawn = new Map(
    marks.map((mark) => [`${slot(mark[0].first)} ${slot(mark[0].last)}`, mark]),
  );
  const rects = Array.from(drawn.values(), ([{ first, last }, text]) => {
    const width = Math.max(percent(last + 1) - percent(first), 0.01);
    return svg(
      "rect",
      { class: kind, x: `${percent(first)}%`, width: `${width}%`, y: "15%", height: "70%" },
      svg("title", {}, text),
    );
  });
  return [
    h("span", {}, title),
    svg(
      "svg",
      {},
      svg("rect", { class: "free", width: "100%", height: "100%", rx: "3" }),
      ...rects,
    ),
  ];
}

function percent(port: number): number {
  const index = Math.min(
    STOPS.findLastIndex((stop) => stop <= port),
    STOPS.length - 2,
  );
  const [from = 0, to = 1] = STOPS.slice(index);
  return ((index + (port - from) / (to - from)) * 100) / (STOPS.length - 1);
}
