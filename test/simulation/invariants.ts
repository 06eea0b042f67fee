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

const isKubernetes = ({ source }) => source === "kubernetes";
const sameName = (a, b) => a.name === b.name && isKubernetes(a) === isKubernetes(b);

/** What one node has been told, kept apart from what it makes of it. All is by uid. */
export class Witness {
  listed = new Map();
  /** When the kubelet last got each pod that no report has told of since. */
  fetched = new Map();
  saidEnded = new Set();
  adopting = new Set();

  report(reporter, { pods, observedAt }, now) {
    const ended = pods.filter(({ status }) => /Succeeded|Failed/.test(status.phase));
    for (const { uid } of ended) this.saidEnded.add(uid);
    this.listed.set(
      reporter,
      new Set(pods.filter((pod) => !ended.includes(pod)).map(({ uid }) => uid)),
    );
    if (reporter !== "agent") return;
    for (const [uid, at] of this.fetched)
      if (at <= Math.min(observedAt, now) || pods.some((pod) => pod.uid === uid))
        this.fetched.delete(uid);
  }

  fetch(items, now) {
    const listed = this.listed.get("agent");
    for (const {
      metadata: { uid },
    } of listed ? items : [])
      if (!listed.has(uid)) this.fetched.set(uid, now);
  }

  /** After the clock has jumped back, no fetch is in the future. */
  rewind(now) {
    for (const [uid, at] of this.fetched) this.fetched.set(uid, Math.min(at, now));
  }

  /** A pod from a backup is what the backup says. */
  restore({ uid, presentIn = [], adopt }) {
    this.forget(uid);
    for (const reporter of presentIn) this.listed.get(reporter)?.add(uid);
    this.adopting[adopt ? "add" : "delete"](uid);
  }

  forget(uid) {
    for (const uids of [...this.listed.values(), this.fetched]) uids.delete(uid);
  }
}

/**
 * `terms.mayEnd(pod, answer)`: the request may take this wanted pod out of the kubelet manifest.
 * `terms.facts`: the uids that a report lists, which are no grants.
 * `terms.asked`: the names that it asks for. `terms.restored`: the uids that a backup brings.
 */
export function checkCommit(commit, terms, witness) {
  const { before, after, answer } = commit;
  const still = (is, { uid }) => after.some((pod) => pod.uid === uid && is(pod));
  const left = before.filter((pod) => wanted(pod) && !still(wanted, pod));
  for (const pod of left.filter((each) => !isKubernetes(each)))
    assert(
      terms.mayEnd?.(pod, answer) || witness.saidEnded.has(pod.uid),
      `${pod.name} (${pod.uid}) is wanted, and left the manifest`,
    );
  for (const { name, uid } of before.filter((pod) => holds(pod) && !still(holds, pod))) {
    for (const [reporter, uids] of witness.listed)
      assert(!uids.has(uid), `${name} (${uid}) lost its ports while ${reporter} lists it`);
    assert(
      !witness.fetched.has(uid),
      `${name} (${uid}) lost its ports while its kubelet may start it`,
    );
  }
  checkGrants(commit, left, terms, witness);
  checkQueue(commit, witness);
  if (terms.asked) checkHoldersKeep(commit);
}

const socketsOf = ({ host }) =>
  portsOf(host.flatMap(({ listeners = [] }) => listeners.map(({ socket }) => socket)));
const reservedIn = ({ stated }) =>
  portsOf((stated.reservations ?? []).flatMap(({ claims }) => claims));

function checkGrants({ before, after, ledger }, left, terms, witness) {
  const heldBefore = new Set(before.filter(holds).map(({ uid }) => uid));
  for (const pod of after.filter(
    (each) => holds(each) && !heldBefore.has(each.uid) && !terms.facts?.has(each.uid),
  )) {
    const restored = terms.restored?.has(pod.uid);
    const isHandover = (other) =>
      (sameName(other, pod) && (!wanted(other) || isKubernetes(pod))) ||
      (restored && terms.restored.has(other.uid)) ||
      ((restored || terms.asked?.has(pod.name)) &&
        !wanted(other) &&
        left.some(({ uid }) => uid === other.uid));
    const what = `the grant to ${pod.name} (${pod.uid})`;
    for (const other of after.filter((each) => each !== pod && holds(each) && !isHandover(each)))
      assert(!clash(held(pod), held(other)), `${what} overlaps ${other.name} (${other.uid})`);
    if (restored) continue;
    assert(!clash(held(pod), reservedIn(ledger)), `${what} overlaps a reservation`);
    const handedOver = [
      ...left,
      ...after.filter((each) => each !== pod && holds(each) && isHandover(each)),
    ].flatMap(held);
    const foreign = socketsOf(ledger).filter((socket) => !clash([socket], handedOver));
    assert(
      witness.adopting.has(pod.uid) || !clash(held(pod), foreign),
      `${what} overlaps a listener`,
    );
  }
}

function checkQueue({ after, ledger }, witness) {
  const holders = after.filter(holds);
  if (holders.length >= Number(ledger.stated.allocatable?.pods)) return;
  const [taken, sockets] = [[...holders.flatMap(held), ...reservedIn(ledger)], socketsOf(ledger)];
  for (const { name, uid, demand } of after.filter((pod) => !holds(pod))) {
    const asked = portsOf(demand.claims);
    const pool = [82, 83, 84, 85, 86, 87].filter(
      (port) =>
        !clash([{ port, protocol: "TCP", hostIP: "0.0.0.0" }], [...taken, ...sockets, ...asked]),
    );
    const inTheWay = witness.adopting.has(uid) ? taken : [...taken, ...sockets];
    assert(
      clash(asked, inTheWay) || pool.length < demand.picks.length,
      `${name} (${uid}) waits for nothing`,
    );
  }
}

/** A replacement never loses a port that its old version holds to a newcomer. */
function checkHoldersKeep({ before, answer }) {
  const holders = before.filter(holds);
  for (const { name, conflicts, ports: asked } of answer.results) {
    const old = holders.find((pod) => pod.name === name && wanted(pod) && !isKubernetes(pod));
    for (const { holder, ...ports } of old ? conflicts : []) {
      const isNew = holder.kind === "Pod" && !holders.some(({ uid }) => uid === holder.uid);
      const kept = held(old).filter((port) => clash([port], portsOf(asked)));
      assert(
        !isNew || !clash(portsOf([ports]), kept),
        `${name} lost its own port to ${holder.name}`,
      );
    }
  }
}

/** A successor that came through the node counts as the bound pod. */
export function checkBoundOnce(nodes) {
  const bound = nodes.flatMap((node) => [
    ...new Set(
      node
        .records()
        .filter((pod) => pod.name.startsWith("s") && pod.source === "api" && wanted(pod))
        .map(({ name }) => name),
    ),
  ]);
  assert.equal(new Set(bound).size, bound.length, `a pod is on two nodes: ${bound}`);
}

/** Once the faults have stopped for a while. */
export function checkHealed(service, hosts) {
  const uids = (pods) => pods.map(({ uid }) => uid).sort();
  for (const { node, pods, cluster } of hosts) {
    const holders = node.records().filter(holds);
    assert.deepEqual(
      uids(holders),
      uids([
        ...[...pods.values()].filter(({ phase }) => phase === "Running"),
        ...Array.from(cluster.pods.values(), ({ metadata }) => metadata),
      ]),
      `${node.name} differs from its host`,
    );
    assert.deepEqual(
      // A delete here stops neither a static pod that came from a file, nor one of Kubernetes.
      holders.filter(
        ({ state, source, expiresAt }) =>
          (state !== "Running" && !/file|kubernetes/.test(source)) || expiresAt,
      ),
      [],
      "a pod is stuck, or a lease has leaked",
    );
    const entries = [...service.entries.values()].filter((entry) => entry.node === node.name);
    assert.deepEqual(
      uids(entries),
      holders
        .filter(({ attempt, reported }) => attempt && !reported)
        .map(({ uid, attempt }) => attempt.uid ?? uid)
        .sort(),
      `the directory differs from ${node.name}`,
    );
    assert.equal(node.store.outbox.size, 0);
  }
  assert.deepEqual(
    [...service.entries.values()].filter(
      ({ node, grant, replaced, displaced }) => displaced || (node && !grant && !replaced),
    ),
    [],
    "a binding is stuck",
  );
}
