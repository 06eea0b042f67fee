// Clients that race for three ports, and the record of what each was told.
import { expect } from "vitest";
import { firstUnexplained } from "./linearizable";
import { pod } from "./pods";
import { all } from "./processes";

const PORTS = [80, 81, 82];

/** The state is the holder of each port, joined by commas. */
export function step(state, { kind, name, ports, unknown, answer }) {
  const holders = state.split(",");
  if (kind === "read") return unknown || answer === state ? state : undefined;
  if (kind === "delete") {
    const deleted = holders.includes(name);
    return unknown || answer === deleted
      ? holders.map((each) => (each === name ? "" : each)).join()
      : undefined;
  }
  const blockers = ports
    .map((port) => holders[PORTS.indexOf(port)])
    .filter(Boolean)
    .join();
  if (!unknown && answer !== blockers) return undefined;
  return blockers
    ? state
    : holders.map((each, index) => (ports.includes(PORTS[index]) ? name : each)).join();
}

export class History {
  operations = [];
  #known = {};

  constructor(dice) {
    this.dice = dice;
  }

  /** Returns the operation. One that got no answer is `unknown`, and its caller has to set its `end`. */
  async perform(
    client,
    node,
    kind = this.dice.oneOf(["admit", "admit", "delete", "delete", "read"]),
  ) {
    const operation = { kind, node, start: performance.now() };
    this.operations.push(operation);
    try {
      return Object.assign(operation, {
        answer: await this[kind](client, operation),
        end: performance.now(),
      });
    } catch (error) {
      if (error.status && error.status.code !== 503) throw error;
      return Object.assign(operation, { unknown: true, error });
    }
  }

  async admit(client, operation) {
    operation.name = `p${this.operations.length}`;
    operation.ports = this.dice.oneOf([[80], [81], [82], [80, 81], [81, 82]]);
    const [result] = (await client.admit(operation.node, pod(operation.name, operation.ports)))
      .results;
    this.#known[operation.node] = result.admitted
      ? [result]
      : result.conflicts.map(({ holder }) => holder);
    return result.conflicts.map(({ holder }) => holder.name).join();
  }

  delete(client, operation) {
    const { name = "none", uid = "none" } =
      this.dice.oneOf(this.#known[operation.node] ?? []) ?? {};
    operation.name = name;
    const gone = (error) => (error.status?.code === 404 ? false : Promise.reject(error));
    return client
      .deletePod({ node: operation.node, namespace: "default", name, uid })
      .then(() => true, gone);
  }

  async read(client, { node }) {
    const held = await all(client.ports(node));
    return PORTS.map((port) =>
      held
        .filter(({ hostPort }) => hostPort === port)
        .map(({ holder }) => holder.name)
        .join("+"),
    ).join();
  }

  /** Also fails if too few admissions raced for it to mean anything. */
  expectLinearizable(node) {
    const own = this.operations.filter((operation) => operation.node === node);
    expect(
      firstUnexplained(
        own.filter(({ kind, unknown }) => !(unknown && kind === "read")),
        ",,",
        step,
      ),
    ).toBeUndefined();
    const admits = own.filter(({ kind, unknown }) => kind === "admit" && !unknown);
    const raced = admits.filter((a, at) =>
      admits
        .slice(at + 1, at + 9)
        .some((b) => b.start < a.end && a.ports.some((port) => b.ports.includes(port))),
    );
    const tally = {
      raced: raced.length,
      grants: admits.filter(({ answer }) => !answer).length,
      refusals: admits.filter(({ answer }) => answer).length,
    };
    expect(
      Math.min(...Object.values(tally)),
      `too little contention: ${JSON.stringify(tally)}`,
    ).toBeGreaterThan(20);
  }
}
