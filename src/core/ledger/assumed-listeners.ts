import type { Listener } from "../pod/holder";
import type { Draft } from "./draft";
import { fileListeners, type Host } from "./host";

/**
 * Runs `command` as if the host had just these listeners. A caller on the host knows better than
 * any report. They are not stored, since nobody would take them back.
 */
export function assumingListeners<T>(
  draft: Draft,
  listeners: Listener[] | undefined,
  command: () => T,
): T {
  if (!listeners) return command();
  const [reported, assumed] = [draft.ledger.host, [{ reporter: "", listeners }]];
  const swap = (from: Host, to: Host): void => {
    const { occupancy } = draft.ledger;
    const held = fileListeners(fileListeners(occupancy.held, from, "without"), to, "with");
    draft.ledger = { ...draft.ledger, occupancy: { ...occupancy, held } };
  };
  swap(reported, assumed);
  const answer = command();
  swap(assumed, reported);
  return answer;
}
