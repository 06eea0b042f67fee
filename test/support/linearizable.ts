/**
 * Whether some order of the operations, each at a moment between its start and its end, explains
 * every answer. `step(state, operation)` gives the next state, or undefined if the answer could not
 * have come from that one. An operation marked `unknown` may also never have happened.
 * Returns the operation that no order explains, if there is one. States are text.
 */
export function firstUnexplained(operations, initial, step) {
  const events = operations
    .flatMap((operation, id) => [
      { at: operation.start, id },
      { at: operation.end, id, ends: true },
    ])
    .sort((a, b) => a.at - b.at);
  const open = new Set();
  const keyOf = ({ state, done }) => `${state} ${done.toSorted()}`;
  let worlds = [{ state: initial, done: [] }];
  for (const { id, ends } of events) {
    open.add(id);
    if (!ends) continue;
    const reached = new Map(worlds.map((world) => [keyOf(world), world]));
    for (const { state, done } of reached.values()) {
      if (done.includes(id)) continue;
      for (const other of open) {
        const next = done.includes(other) ? undefined : step(state, operations[other]);
        const world = { state: next, done: [...done, other] };
        if (next !== undefined) reached.set(keyOf(world), world);
      }
    }
    open.delete(id);
    worlds = [...reached.values()]
      .filter(({ done }) => done.includes(id) || operations[id].unknown)
      .map(({ state, done }) => ({ state, done: done.filter((each) => each !== id) }));
    if (worlds.length === 0) return operations[id];
  }
  return undefined;
}
