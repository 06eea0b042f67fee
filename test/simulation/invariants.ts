// Written apart from the core's rules: ports are listed one by one, and compared pair by pair.
import assert from "node:assert/strict";

const holds = ({ state }) => ["Granted", "Running", "Terminating"].includes(state);
const wanted = (pod) => holds(pod) && pod.state !== "Terminating" && !pod.reported;

export function portsOf(claims) {
  return claims.flatMap(({ protocol, hostIP, hostPort, count }) =>
    Array.from({ length: count }, (_, i) => ({ protocol, hostIP, port: hostPort + i })),
  );
}

const held = (pod) => portsOf([...pod.demand.claims, ...pod.picked]);
const everywhere = ({ hostIP }) => hostIP === "0.0.0.0" || hostIP === "::";

export function clash(some, others) {
  return some.some((a) =>
    others.some(
      (b) =>
        a.port === b.port &&
        a.protocol === b.protocol &&
        (a.hostIP === b.hostIP || everywhere(a) || everywhere(b)),
    ),
  );
}

/**
 * `terms.mayEnd(pod, answer)`: the command may take this wanted pod out of the kubelet manifest.
 * `terms.facts`: the uids that a report lists, which are no grants. `terms.adopt`: as the option.
 */
export function checkCommit(before, after, ledger, terms, answer) {
  const now = new Map(after.map((pod) => [pod.uid, pod]));
  const left = before.filter(
    (pod) => wanted(pod) && !(now.has(pod.uid) && wanted(now.get(pod.uid))),
  );
  for (const pod of left)
    assert(
      terms.mayEnd?.(pod, answer),
      `${pod.name} (${pod.uid}) is wanted, and left the manifest`,
    );

  const heldBefore = new Set(before.filter(holds).map(({ uid }) => uid));
  const sockets = portsOf(
    ledger.host.flatMap(({ listeners = [] }) => listeners.map(({ socket }) => socket)),
  );
  for (const pod of after.filter(
    (each) => holds(each) && !heldBefore.has(each.uid) && !terms.facts?.has(each.uid),
  )) {
    const isHandover = (other) =>
      !wanted(other) &&
      (other.name === pod.name ||
        (terms.asked?.has(pod.name) && left.some(({ uid }) => uid === other.uid)));
    for (const other of after.filter((each) => each !== pod && holds(each) && !isHandover(each)))
      assert(
        !clash(held(pod), held(other)),
        `the grant to ${pod.name} (${pod.uid}) overlaps ${other.name} (${other.uid})`,
      );
    const handedOver = [
      ...left,
      ...after.filter((each) => holds(each) && isHandover(each)),
    ].flatMap(held);
    const foreign = sockets.filter((socket) => !clash([socket], handedOver));
    assert(
      terms.adopt || !clash(held(pod), foreign),
      `the grant to ${pod.name} (${pod.uid}) overlaps a listener`,
    );
  }
}

export function checkBoundOnce(nodes) {
  const bound = nodes.flatMap((node) =>
    node
      .records()
      .filter((pod) => pod.attempt && holds(pod) && !pod.reported)
      .map(({ name }) => name),
  );
  assert.equal(new Set(bound).size, bound.length, `a pod is bound twice: ${bound}`);
}

/** Once the faults have stopped for a while. */
export function checkHealed(service, hosts) {
  const uids = (pods) => pods.map(({ uid }) => uid).sort();
  for (const { node, pods, listeners } of hosts) {
    const records = node.records();
    const holders = records.filter(holds);
    assert.deepEqual(
      uids(holders),
      uids([...pods.values()].filter(({ phase }) => phase === "Running")),
      `${node.name} differs from its host`,
    );
    assert.deepEqual(
      // A delete here does not stop a static pod that came from a file.
      holders.filter(
        ({ state, source, expiresAt }) => (state !== "Running" && source !== "file") || expiresAt,
      ),
      [],
      "a pod is stuck, or a lease has leaked",
    );
    const taken = [...holders.flatMap(held), ...portsOf(listeners)];
    for (const waiter of records.filter((pod) => !holds(pod) && holders.length < 7)) {
      const asked = portsOf(waiter.demand.claims);
      const pool = [82, 83, 84, 85, 86, 87].filter(
        (port) => !clash([{ port, protocol: "TCP", hostIP: "0.0.0.0" }], [...taken, ...asked]),
      );
      assert(
        clash(asked, taken) || pool.length < waiter.demand.picks.length,
        `${waiter.name} waits for nothing`,
      );
    }
    const entries = [...service.entries.values()].filter((entry) => entry.node === node.name);
    assert.deepEqual(
      uids(entries),
      uids(holders.filter(({ attempt, reported }) => attempt && !reported)),
      `the directory differs from ${node.name}`,
    );
    assert.equal(node.outbox.size, 0);
  }
  assert.deepEqual(
    [...service.entries.values()].filter(
      ({ node, grant, displaced }) => displaced || (node && !grant),
    ),
    [],
    "a binding is stuck",
  );
}
