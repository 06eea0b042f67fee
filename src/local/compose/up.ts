// Admits all of a project's ports or none, and then starts it.

import { collect } from "../../client/client";
import { unlessMissing } from "../../client/errors";
import { own } from "../../core/json";
import { DEFAULT_POOL } from "../../core/node";
import { holderOf, type Listener } from "../../core/pod/holder";
import { CONTAINER_ENGINE } from "../../core/pod/origin";
import { keyOf } from "../../core/pod/record";
import { toDecision } from "../../core/pod/result";
import { describeClaim, describeRange, LAST_PORT } from "../../core/ports/claim";
import { PortIndex, portSet } from "../../core/ports/port-index";
import { describeHold } from "../../core/rules/host-ports";
import { compareText } from "../../core/text";
import type { Claim, Decision } from "../../core/values";
import { EXIT, reasonOf } from "../../host/errors";
import { localListeners } from "../../host/listeners";
import { complain, tell } from "../../host/terminal";
import { podNameOf, replicaName } from "../../manifest/compose/names";
import { PORTS_ANNOTATION } from "../../manifest/kubernetes/pod-schema";
import type { StoredPod } from "../../protocol/schemas";
import type { CommandLine } from "./command-line";
import {
  choosePools,
  claimsOfSlot,
  keyOfSlot,
  overrideFor,
  requestsOf,
  type Service,
  type Slot,
  toService,
} from "./plan";
import type { Config } from "./program";
import { type Stack, serviceOf } from "./stack";

/** Each lost race for a port or a name takes one. */
const MOST_ROUNDS = 30;

interface Admission {
  decision: Decision;
  items: object[];
  /** The first port of each pick, by `keyOfSlot`. */
  picked: Map<string, number>;
}

export class Up {
  private readonly services: Service[];
  private readonly slots: Slot[];
  private readonly narrowed = new Map<string, string>();
  private readonly dryRun: boolean;
  /** Without an agent, the ledger does not know of these. */
  private local = new PortIndex<Listener>();
  /** The project's pods before this run. */
  private before: StoredPod[] = [];

  constructor(
    private readonly stack: Stack,
    private readonly line: CommandLine,
    private readonly config: Config,
    private readonly remap: boolean,
  ) {
    const podNames = new Set<string>();
    const named = line.services.length > 0 ? stack.compose.config(line.services) : config;
    const all = Object.entries({ ...config.services, ...named.services }).sort(([a], [b]) =>
      compareText(a, b),
    );
    const starts = (name: string): boolean => {
      if (!line.services.includes(name))
        return (
          Object.hasOwn(named.services, name) &&
          !(line.services.length > 0 && line.has("--no-deps"))
        );
      return line.command !== "run" || line.has("--service-ports", "-P");
    };
    this.services = all
      .map(([name, written]) =>
        toService(name, podNameOf(name, podNames), written, line.scales.get(name)),
      )
      .filter(({ name }) => starts(name));
    this.slots = this.services.flatMap(({ slots }) => slots);
    this.dryRun = line.has("--dry-run");
  }

  async run(): Promise<number> {
    const { stack } = this;
    const admission = await this.admit();
    if (!admission) return EXIT.refused;
    let code: number | undefined;
    try {
      code = await stack.compose.run({
        project: stack.alias,
        override: this.publish(admission.picked),
      });
      return code;
    } finally {
      if (!this.dryRun)
        await this.settle(admission, code === 0).catch((error) =>
          complain(
            "warning",
            `the claims may not match the containers, until the next up or down: ${reasonOf(error)}`,
          ),
        );
    }
  }

  /** Undefined once it has told of a refusal. */
  private async admit(): Promise<Admission | undefined> {
    const { stack } = this;
    let last = "";
    for (let round = 1; ; round++) {
      await stack.look();
      if (this.narrowed.size === 0) this.before = stack.pods;
      const items = await this.plan();
      const blocked = this.slots.flatMap((slot) =>
        slot.pool ? [] : this.localHolderOf(slot, slot.published.first),
      );
      const decision = await this.submit(items, this.dryRun || blocked.length > 0);
      const picked = this.pickedIn(decision);
      const missed = decision.admitted && blocked.length === 0 ? this.narrowPast(picked) : [];
      if (decision.admitted && blocked.length + missed.length === 0)
        return { decision, items, picked };
      // Another run may have come between the look and the answer.
      const sent = JSON.stringify(items);
      if (sent !== last && round < MOST_ROUNDS) {
        last = sent;
        continue;
      }
      const refused = decision.results.filter(
        ({ admitted, reason }) => !admitted && reason !== "BatchRefused",
      );
      for (const { reason, message, ...pod } of refused)
        complain("refused", `${keyOf(pod)}: ${reason}: ${message}`);
      for (const message of refused.length > 0 ? [] : [...blocked, ...missed])
        complain("refused", message);
      tell(
        `nothing was started${this.remap ? "" : "; with --remap, a port that is taken moves to a free one"}`,
      );
      if (this.narrowed.size > 0 && !this.dryRun) await this.settle(undefined, false);
      return undefined;
    }
  }

  private async plan(): Promise<object[]> {
    const { stack, line } = this;
    const ours = new Set(stack.containers.map(({ Name }) => Name));
    // An engine on another machine has other sockets.
    const isLocal =
      process.platform === "linux" &&
      /^(unix:|$)/.test(process.env.DOCKER_HOST ?? "") &&
      !process.env.DOCKER_CONTEXT &&
      !line.has("-H", "--host", "-c", "--context");
    const { listeners = [] } = isLocal ? await localListeners(({ name }) => ours.has(name)) : {};
    this.local = listeners
      .filter((each) => !this.isOwnSocket(each.socket))
      .reduce(
        (index, each, serial) => index.with(serial, [each.socket], each),
        new PortIndex<Listener>(),
      );

    const isLeaving = (pod: StoredPod): boolean =>
      !stack.containerOf(pod) ||
      (line.has("--remove-orphans") &&
        !Object.hasOwn(this.config.services, serviceOf(pod)) &&
        line.services.length === 0);
    const starting = new Set(this.services.map(({ name }) => name));
    const changing = stack.pods.filter((pod) => starting.has(serviceOf(pod)) || isLeaving(pod));
    const names = new Set(changing.map(({ metadata }) => metadata.name));
    const held = (
      (await collect(stack.client.ports(stack.node)).catch(unlessMissing)) ?? []
    ).filter(({ holder, ...claim }) =>
      holder.kind === "Listener"
        ? !this.isOwnSocket(claim)
        : holder.namespace !== stack.namespace ||
          !(
            names.has(holder.name) ||
            holder.state === "Terminating" ||
            holder.source === CONTAINER_ENGINE
          ),
    );
    const taken = portSet(held);
    const { ports: remembered = {} } = stack.memory.read();
    choosePools(this.slots, {
      remap: this.remap,
      narrowed: this.narrowed,
      isTaken: (claims) =>
        claims.some(
          (claim) =>
            taken.conflicting(claim, 1).length + this.local.conflicting(claim, 1).length > 0,
        ),
      remembered: (slot) => own(remembered, keyOfSlot(slot)),
      held: (slot) => this.heldPool(slot),
    });

    const wanted = new Map(
      this.services.flatMap((service) =>
        Array.from({ length: service.replicas }, (_, at) => {
          const name = replicaName(service.podName, at + 1);
          return [name, stack.manifest(name, service.name, requestsOf(service, at + 1))] as const;
        }),
      ),
    );
    // Emptied in the same step, so that their ports can pass to the others.
    const emptied = changing
      .filter(({ metadata }) => !wanted.has(metadata.name))
      .map((pod) => stack.manifest(pod.metadata.name, serviceOf(pod), []));
    return [...wanted.values(), ...emptied];
  }

  /** Asking for the same again keeps the numbers. */
  private heldPool(slot: Slot): string | undefined {
    const pod = this.stack.pods.find(
      (each) =>
        serviceOf(each) === slot.service &&
        each.status.ports.some(({ name }) => name === slot.name),
    );
    const requests: { name: string; pool?: string; count: number }[] = JSON.parse(
      `${pod?.metadata.annotations?.[PORTS_ANNOTATION] ?? "[]"}`,
    );
    return requests.find(
      ({ name, count }) => name === slot.name && count === slot.count * slot.replicas,
    )?.pool;
  }

  /** Containers that were started without us have listeners, which only `adopt` passes. It passes any, so it comes second. */
  private async submit(items: readonly object[], dryRun: boolean): Promise<Decision> {
    if (items.length === 0) return toDecision([]);
    const decision = await this.stack.admit(items, { dryRun });
    const conflicts = decision.results.flatMap((result) => result.conflicts);
    const allOurs =
      conflicts.length > 0 &&
      conflicts.every(
        ({ holder, ...claim }) => holder.kind === "Listener" && this.isOwnSocket(claim),
      );
    return allOurs ? this.stack.admit(items, { dryRun, adopt: true }) : decision;
  }

  /** Of a running container of the project. One on the host's network publishes nothing, and has what it declares. */
  private isOwnSocket({ protocol, hostPort }: Claim): boolean {
    return this.stack.containers.some(
      ({ Service, State, Publishers }) =>
        Publishers?.some(
          (each) => each.PublishedPort === hostPort && each.Protocol.toUpperCase() === protocol,
        ) ||
        (State === "running" &&
          this.slots.some(
            ({ kind, service, published }) =>
              kind === "host" &&
              service === Service &&
              hostPort >= published.first &&
              hostPort <= published.last,
          )),
    );
  }

  private pickedIn({ results }: Decision): Map<string, number> {
    const byPod = new Map(results.map(({ name, ports }) => [name, ports]));
    return new Map(
      this.services.flatMap(({ podName, slots }) =>
        slots.flatMap((slot) => {
          const first =
            slot.pool && byPod.get(podName)?.find(({ name }) => name === slot.name)?.hostPort;
          return first ? [[keyOfSlot(slot), first] as const] : [];
        }),
      ),
    );
  }

  private localHolderOf(slot: Slot, first: number): string[] {
    const [found] = claimsOfSlot(slot, first).flatMap((claim) => this.local.conflicting(claim, 1));
    return found
      ? [
          `${this.stack.namespace}/${slot.service}: HostPortConflict: host port ${describeClaim(found.claim)} on ${this.stack.node} is ${describeHold(holderOf(found.owner))}`,
        ]
      : [];
  }

  /** Has each pick that has hit a local socket start after it next time. Returns their holders. */
  private narrowPast(picked: ReadonlyMap<string, number>): string[] {
    return this.slots.flatMap((slot) => {
      const hit = picked.get(keyOfSlot(slot));
      const holders = hit ? this.localHolderOf(slot, hit) : [];
      if (!hit || holders.length === 0) return [];
      const within =
        slot.kind === "range" && hit >= slot.published.first && hit <= slot.published.last;
      const last = within ? slot.published.last : LAST_PORT;
      let first = hit;
      while (first <= last && this.localHolderOf(slot, first).length > 0) first++;
      const exhausted = this.remap ? DEFAULT_POOL : `${slot.pool}`;
      this.narrowed.set(
        keyOfSlot(slot),
        first <= last ? describeRange({ first, last }) : exhausted,
      );
      return holders;
    });
  }

  /** Prints the picks and remembers them. Returns the override's file, if one is needed. */
  private publish(picked: ReadonlyMap<string, number>): string | undefined {
    const { memory } = this.stack;
    for (const slot of this.slots) {
      const first = picked.get(keyOfSlot(slot));
      const protocols = [...new Set(slot.lanes.map(({ protocol }) => protocol))].join("+");
      if (first)
        tell(
          `${slot.service}: host port ${describeRange(slot.published)}/${protocols} -> ${describeRange({ first, last: first + slot.count * slot.replicas - 1 })}`,
        );
    }
    if (picked.size === 0) {
      if (this.line.services.length === 0 && !this.dryRun) memory.dropOverride();
      return undefined;
    }
    if (!this.dryRun)
      memory.update({ ports: { ...memory.read().ports, ...Object.fromEntries(picked) } });
    memory.write(memory.override, overrideFor(this.services, picked));
    return memory.override;
  }

  /** Brings the claims into line with the containers that there are now. */
  private async settle(admission: Admission | undefined, succeeded: boolean): Promise<void> {
    const { stack } = this;
    await stack.look();
    // A container that could not start stays behind as created.
    const containers = stack.containers.filter(({ State }) => succeeded || State !== "created");
    const unused = stack.pods.filter((pod) => !stack.containerOf(pod, containers));
    // Compose may have failed before it replaced a container, which then still has its old ports.
    const outdated = succeeded
      ? []
      : this.before.filter((old) => {
          const pod = stack.pods.find(({ metadata }) => metadata.name === old.metadata.name);
          const published = stack.containerOf(old, containers)?.Publishers ?? [];
          const has = ({ status }: StoredPod): number =>
            status.ports.filter(({ hostPort }) =>
              published.some((each) => each.PublishedPort === hostPort),
            ).length;
          return (
            pod &&
            pod.metadata.uid !== old.metadata.uid &&
            published.length > 0 &&
            (has(pod) < pod.status.ports.length || has(old) > has(pod))
          );
        });
    await stack.release(unused);
    // A run of the same checkout that failed meanwhile may have released what this one has started.
    const lost =
      succeeded &&
      admission?.decision.results.some(
        ({ name, state }) =>
          state === "Granted" && !stack.pods.some(({ metadata }) => metadata.name === name),
      );
    if (lost && containers.length > 0) await this.admit();
    if (outdated.length > 0)
      await stack.admit(
        outdated.map((pod) => ({ ...pod, status: undefined })),
        { adopt: true },
      );
  }
}
