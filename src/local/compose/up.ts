// Claims all of a project's ports or none, and then starts it.

import { collect } from "../../client/client";
import { unlessMissing } from "../../client/errors";
import { own } from "../../core/json";
import type { Listener } from "../../core/pod/holder";
import { CONTAINER_ENGINE } from "../../core/pod/origin";
import { keyOf } from "../../core/pod/record";
import { toDecision } from "../../core/pod/result";
import { describeRange, meetsAny } from "../../core/ports/claim";
import { portSet } from "../../core/ports/port-index";
import type { Claim, Decision } from "../../core/values";
import { EXIT, reasonOf } from "../../host/errors";
import { complain, tell } from "../../host/terminal";
import { replicaName } from "../../manifest/compose/names";
import type { StoredPod } from "../../protocol/schemas";
import { explain } from "../holders";
import { release, thisNodeName } from "../machine";
import type { Config } from "./config";
import { type OneOff, oneOffService, publishFlags } from "./one-off";
import {
  asListeners,
  choosePorts,
  isMovable,
  keyOfSlot,
  rangeAt,
  requestsOf,
  type Service,
  type Slot,
  servicesOf,
} from "./plan";
import type { Invocation } from "./program";
import { Rendering } from "./rendering";
import { type Stack, serviceOf } from "./stack";

/** Each lost race for a port or a name takes one. */
const MOST_ROUNDS = 30;

export class Up {
  /** Those that Compose will start. */
  private readonly starting: Service[];
  private readonly others: Service[];
  private readonly oneOff: OneOff | undefined;
  private readonly remap: boolean;
  private readonly dryRun: boolean;
  /** Those whose ports are asked for. */
  private planned: Service[] = [];
  /** The project's pods before this run. */
  private before: StoredPod[] = [];

  /** `config` has every service, and `active` those that the command is about. */
  constructor(
    private readonly stack: Stack,
    private readonly config: Config,
    active: Config,
    remap: boolean,
  ) {
    const { line } = stack.compose;
    const starts = ({ name }: Service): boolean => {
      if (!line.services.includes(name))
        return (
          Object.hasOwn(active.services, name) &&
          !(line.services.length > 0 && line.has("--no-deps"))
        );
      return line.command !== "run" || line.has("--service-ports", "-P");
    };
    const all = servicesOf(config, line.scales);
    this.starting = all.filter(starts);
    this.others = all.filter((each) => !starts(each));
    this.oneOff = oneOffService(line);
    this.remap = remap || stack.identity.known.remap === true;
    this.dryRun = line.has("--dry-run");
  }

  /** With `start` false, it only settles the ports. */
  async run(start = true): Promise<number> {
    const { stack } = this;
    const decision = await this.admit();
    if (!decision) return EXIT.refused;
    let code: number | undefined;
    try {
      const invocation = this.publish(decision, start);
      code = start ? await stack.compose.run(invocation) : EXIT.fine;
      return code;
    } finally {
      if (!this.dryRun)
        await this.settle(code === 0).catch((error) =>
          complain(
            "warning",
            `the claims may not match the containers, until the next up or down: ${reasonOf(error)}`,
          ),
        );
    }
  }

  private get slots(): Slot[] {
    return this.planned.flatMap(({ slots }) => slots);
  }

  /** Undefined once it has told of a refusal. */
  private async admit(): Promise<Decision | undefined> {
    const { stack } = this;
    for (let [round, last] = [1, ""]; ; round++) {
      const listeners = await this.look();
      // Main's ports count as taken, so that no pick lands on one.
      if (this.remap && stack.identity.isLinked) listeners.push(...asListeners(this.slots));
      const items = await this.plan(listeners);
      const decision =
        items.length > 0 ? await stack.admit(items, listeners, this.dryRun) : toDecision([]);
      if (decision.admitted) return decision;
      // Another run may have come between the look and the answer.
      const sent = JSON.stringify([items, stack.pods.length]);
      if (sent !== last && round < MOST_ROUNDS) {
        last = sent;
        continue;
      }
      for (const result of decision.results.filter(
        ({ admitted, reason }) => !admitted && reason !== "BatchRefused",
      ))
        complain(
          "refused",
          `${keyOf(result)}: ${result.reason}: ${await explain(result, stack.machine)}`,
        );
      tell(
        `nothing was started${this.remap ? "" : "; with --remap, a port that is taken moves to a free one"}`,
      );
      return undefined;
    }
  }

  /** Returns the listeners that are not the project's own. */
  private async look(): Promise<Listener[]> {
    const { stack } = this;
    const { client, node, machine } = stack;
    const survey = await (this.dryRun ? machine?.survey() : machine?.clear());
    await stack.look();
    const { isLinked } = stack.identity;
    // A linked worktree gets all its ports at once, so that no later start can take one of main's.
    const idle = this.others
      .filter(
        ({ name }) =>
          this.remap && isLinked && !stack.containers.some(({ service }) => service === name),
      )
      .map((service) => ({ ...service, slots: service.slots.filter(isMovable) }))
      .filter(({ slots }) => slots.length > 0);
    this.planned = [...this.starting, ...idle, ...(this.oneOff ? [this.oneOff] : [])];
    // What an agent reports of this machine says nothing of an engine elsewhere.
    const reported =
      survey || node === thisNodeName()
        ? []
        : ((await collect(client.ports(node)).catch(unlessMissing)) ?? []);
    const all =
      survey?.listeners ??
      reported.flatMap(({ holder, ...socket }) =>
        holder.kind === "Listener" ? { socket, process: holder.process } : [],
      );
    const names = new Set(stack.containers.map(({ name }) => name));
    const listeners = all.filter(
      (each) =>
        !this.isOwnSocket(each.socket) &&
        !("container" in each && names.has(`${each.container?.name}`)),
    );
    // A stopped service's port may have been taken, which its claim would hide.
    const sockets = listeners.map(({ socket }) => socket);
    const overtaken = stack.pods.filter(
      (pod) =>
        this.starting.some(({ name }) => name === serviceOf(pod)) &&
        stack.containerOf(pod)?.state === "exited" &&
        meetsAny(sockets, pod.status.ports),
    );
    if (!this.dryRun) await release(client, node, overtaken, true);
    stack.pods = stack.pods.filter((pod) => this.dryRun || !overtaken.includes(pod));
    this.before = stack.pods;
    return listeners;
  }

  private async plan(listeners: readonly Listener[]): Promise<object[]> {
    const { stack } = this;
    const { identity, compose } = stack;
    const { line } = compose;
    const isOrphan = (pod: StoredPod): boolean =>
      line.has("--remove-orphans") &&
      !Object.hasOwn(this.config.services, serviceOf(pod)) &&
      line.services.length === 0;
    const unused = stack.unused();
    const changing = stack.pods.filter(
      (pod) =>
        this.planned.some(({ name }) => name === serviceOf(pod)) ||
        unused.includes(pod) ||
        isOrphan(pod),
    );
    const names = new Set(changing.map(({ metadata }) => metadata.name));
    const held = (
      (await collect(stack.client.ports(stack.node)).catch(unlessMissing)) ?? []
    ).filter(
      ({ holder: { kind, namespace, name, state, source } }) =>
        kind !== "Listener" &&
        !(
          namespace === stack.namespace &&
          (names.has(name) || state === "Terminating" || source === CONTAINER_ENGINE)
        ),
    );
    const taken = portSet([...held, ...listeners.map(({ socket }) => socket)]);
    const { ports: remembered = {}, moved = {} } = identity.memory.read();
    const isUp = stack.containers.length + stack.pods.length > 0;
    choosePorts(this.slots, {
      remap: this.remap,
      checkout: identity.isLinked ? "linked" : identity.isMain ? "main" : "other",
      isTaken: (claims) => claims.some((claim) => taken.conflicting(claim, 1).length > 0),
      current: (slot) => this.claimedFor(slot) ?? (isUp ? own(moved, keyOfSlot(slot)) : undefined),
      remembered: (slot) => own(remembered, keyOfSlot(slot)),
    });

    const wanted = new Map(
      this.planned.flatMap((service) =>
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

  /** Where the ledger has it, if that is not as it is written. */
  private claimedFor(slot: Slot): number | undefined {
    const first = this.stack.pods
      .filter((pod) => serviceOf(pod) === slot.service)
      .flatMap(({ status }) => status.ports)
      .find(({ name }) => name === slot.name || name === `${slot.name}-0`)?.hostPort;
    return slot.kind === "range" || first !== slot.published.first ? first : undefined;
  }

  /** Of a running container of the project. One on the host's network publishes nothing, and has what it declares. */
  private isOwnSocket({ protocol, hostPort }: Claim): boolean {
    return this.stack.containers.some(
      ({ service: name, state, ports }) =>
        ports.some((each) => each.hostPort === hostPort && each.protocol === protocol) ||
        (state === "running" &&
          this.slots.some(
            ({ kind, service, published }) =>
              kind === "host" &&
              service === name &&
              hostPort >= published.first &&
              hostPort <= published.last,
          )),
    );
  }

  /** Tells of the ports that have moved, and remembers them. */
  private publish({ results }: Decision, aloud: boolean): Invocation {
    const { compose, identity } = this.stack;
    const { ports, moved: earlier } = identity.memory.read();
    const [moved, picked] = [{ ...earlier }, new Map<Slot, number>()];
    for (const service of this.planned) {
      const granted = results.find(({ name }) => name === service.podName)?.ports;
      for (const slot of service.slots) {
        const first =
          slot.movedTo ?? (slot.pool && granted?.find(({ name }) => name === slot.name)?.hostPort);
        delete moved[keyOfSlot(slot)];
        if (!first) continue;
        picked.set(slot, first);
        if (service !== this.oneOff) moved[keyOfSlot(slot)] = first;
        const protocols = [...new Set(slot.lanes.map(({ protocol }) => protocol))].join("+");
        if (aloud && (service === this.oneOff || this.starting.includes(service)))
          tell(
            `${slot.service}: host port ${describeRange(slot.published)}/${protocols} -> ${describeRange(rangeAt(slot, first))}`,
          );
      }
    }
    const rendering = new Rendering(compose, this.config, identity, moved, !this.dryRun);
    if (aloud) for (const warning of rendering.warnings()) complain("warning", warning);
    const remap = this.remap && identity.isLinked;
    if (!this.dryRun)
      identity.update({ ports: { ...ports, ...moved }, moved, remap, ...rendering.toRemember() });
    const rest = this.oneOff && [...publishFlags(this.oneOff, picked), ...compose.line.rest];
    return { ...rendering.invocation, rest };
  }

  /** Brings the claims into line with the containers that there are now. */
  private async settle(succeeded: boolean): Promise<void> {
    const { stack } = this;
    await stack.look();
    // A container that could not start stays behind as created.
    const containers = stack.containers.filter(({ state }) => succeeded || state !== "created");
    // Compose may have failed before it replaced a container, which then still has its old ports.
    const outdated = (succeeded ? [] : this.before).filter((old) => {
      const pod = stack.pods.find(({ metadata }) => metadata.name === old.metadata.name);
      const published = stack.containerOf(old, containers)?.ports ?? [];
      const has = ({ status }: StoredPod): number =>
        status.ports.filter(({ hostPort }) => published.some((each) => each.hostPort === hostPort))
          .length;
      return (
        pod &&
        pod.metadata.uid !== old.metadata.uid &&
        published.length > 0 &&
        (has(pod) < pod.status.ports.length || has(old) > has(pod))
      );
    });
    await stack.release(stack.unused(containers));
    if (outdated.length > 0)
      await stack.admit(
        outdated.map((pod) => ({ ...pod, status: undefined })),
        [],
      );
    // A run of the same checkout that failed meanwhile may have released what this one has started.
    const isLost = ({ name }: Service): boolean =>
      containers.some(({ service }) => service === name) &&
      !stack.pods.some((pod) => serviceOf(pod) === name);
    if (succeeded && this.starting.some(isLost)) await this.admit();
  }
}
