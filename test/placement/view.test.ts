import { expect, test } from "vitest";
import { TIMINGS } from "../../src/core/timings";
import { FleetView } from "../../src/placement/view";

function setUp() {
  const clock = { now: 0 };
  const view = new FleetView(() => clock.now);
  const assume = (pod, revision) => view.assume("a", pod, { pod }, revision);
  const seen = (revision) => {
    const node = { name: "a", revision, footprint: { pods: 10 } };
    const [{ loads, rank }] = view.optionsAmong([node], () => 0);
    expect(rank).toBe(10 + loads.length);
    return loads.map(({ pod }) => pod);
  };
  return { clock, view, assume, seen };
}

test("a pick counts until the node's summary shows it", () => {
  const { assume, seen } = setUp();
  assume("web");
  expect(seen(9)).toEqual(["web"]);
  assume("web", 11);
  assume("db", 12);
  expect(seen(10)).toEqual(["web", "db"]);
  expect(seen(10)).toEqual(["web", "db"]);
  expect(seen(11)).toEqual(["db"]);
  expect(seen(12)).toEqual([]);
});

test("a pick that is refused, or never heard of again, stops counting", () => {
  const { clock, view, assume, seen } = setUp();
  assume("lost");
  clock.now = 1;
  assume("refused");
  assume("late");
  expect(seen(1)).toEqual(["lost", "refused", "late"]);
  view.forget("a", "refused");
  expect(seen(1)).toEqual(["lost", "late"]);
  clock.now = TIMINGS.assumption;
  expect(seen(1)).toEqual(["late"]);
});
