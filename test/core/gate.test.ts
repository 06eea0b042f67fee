import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Gate } from "../../src/service/load/gate";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** `seated` has the names in the order in which they got in. */
function newGate(capacity, tenureMs = 60_000) {
  const gate = new Gate(capacity, tenureMs);
  const [seated, refused, seats] = [[], [], {}];
  const enter = async (name, { flow = name[0], weight = 1, patienceMs = 5_000 } = {}) => {
    gate.enter({ flow, weight, patienceMs }).then((seat) => {
      (seat ? seated : refused).push(name);
      seats[name] = seat;
    });
    await vi.advanceTimersByTimeAsync(0);
  };
  const release = async (name) => {
    seats[name].release();
    await vi.advanceTimersByTimeAsync(0);
  };
  return { gate, seated, refused, enter, release };
}

test("a flow gets half of the gate at most, and the flows take turns", async () => {
  const { seated, enter, release } = newGate(4);
  for (const name of ["a1", "a2", "a3", "a4", "b1", "c1", "d1"]) await enter(name);
  expect(seated).toEqual(["a1", "a2", "b1", "c1"]);
  await release("a1");
  await release("a2");
  expect(seated.slice(4)).toEqual(["a3", "d1"]);
});

test("whoever runs out of patience gets nothing, and leaves the queue", async () => {
  const { gate, refused, enter } = newGate(1);
  await enter("a");
  await enter("b", { patienceMs: 1_500 });
  await enter("c", { patienceMs: 0 });
  expect([refused, gate.waiting]).toEqual([["c"], 1]);
  await vi.advanceTimersByTimeAsync(1_500);
  expect([refused, gate.waiting]).toEqual([["c", "b"], 0]);
});

test("light ones do not starve a heavy one, however heavy", async () => {
  const { seated, enter, release } = newGate(4);
  await enter("a");
  await enter("b", { weight: 99 });
  await enter("c");
  await release("a");
  expect(seated).toEqual(["a", "b"]);
  await release("b");
  expect(seated).toEqual(["a", "b", "c"]);
});

test("of a standing queue the newest goes first, since older callers may have left", async () => {
  const { seated, enter, release } = newGate(1);
  for (const name of ["a1", "a2", "a3"]) await enter(name);
  await vi.advanceTimersByTimeAsync(300);
  await release("a1");
  expect(seated).toEqual(["a1", "a3"]);
});

test("a seat whose holder hangs is taken back, and only once", async () => {
  const { seated, enter, release } = newGate(1, 1_000);
  for (const name of ["a", "b", "c"]) await enter(name);
  await vi.advanceTimersByTimeAsync(1_000);
  await release("a");
  expect(seated).toEqual(["a", "b"]);
});
