import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { type Client, collect, type StoredPod } from "../client";
import { NoAnswerError, retryAfterMs, unlessMissing } from "../client/errors";
import { sleep } from "../client/time";
import { LIMITS } from "../core/limits";
import { connect } from "../host/connect";
import { EXIT, reasonOf, UsageError } from "../host/errors";
import { interruption } from "../host/interruption";
import { backoffMs, log, Troubles } from "../host/log";
import { stayConnected } from "./connection";
import { ContainerReporter } from "./container-reporter";
import type { Feeder } from "./feeder";
import type { Gate, Gated } from "./gate";
import { Kubelet, type KubeletFlags } from "./kubelet";
import { Observer, type ObserverFlags } from "./observer";

interface AgentFlags extends ObserverFlags, KubeletFlags {
  node: string;
  kubelet?: string;
  manifests?: string;
  out?: string;
  adopt?: boolean;
  containers?: string[];
  interval: number;
  once?: boolean;
}

/** How often an unchanged host is reported. The service takes 90 s without a report for silence. */
const HEARTBEAT_MS = 20_000;
/** The same while its pings say that nothing has changed. */
const VOUCHED_MS = 30 * 60_000;
/** While the kubelet lacks a pod, each report helps to find out whether it will ever take it. */
const EXPECTANT_MS = 4_000;
/** A longer wait would turn a minute without a network into silence. */
const MOST_DOUBLINGS = 2;

export async function agent(flags: AgentFlags): Promise<number> {
  if (
    flags.kubelet !== undefined &&
    !(/^https?:/.test(flags.kubelet) && URL.canParse(flags.kubelet))
  )
    throw new UsageError("--kubelet must be a URL such as https://127.0.0.1:10250");
  if (flags.kubeletConfig && !flags.kubelet)
    throw new UsageError("--kubelet-config needs --kubelet");
  if (!flags.kubeletCert !== !flags.kubeletKey)
    throw new UsageError("--kubelet-cert and --kubelet-key go together");
  if ((flags.kubeletCert || flags.kubeletCa) && !flags.kubelet?.startsWith("https:"))
    throw new UsageError("--kubelet-cert and --kubelet-ca need --kubelet https://...");
  if (flags.out && statSync(flags.out, { throwIfNoEntry: false })?.isDirectory() === false)
    throw new UsageError(`--out ${flags.out} is not a folder`);
  if (flags.address !== undefined && !/^[\w.:-]{1,253}$/.test(flags.address))
    throw new UsageError("--address must be an IP address or a host name");
  const client = connect(flags.once ? {} : { retries: 0 });
  const kubelet = flags.kubelet ? new Kubelet(new URL(flags.kubelet), flags) : undefined;
  const gate = await openGate(client, flags);
  const { out } = flags;
  const observer = new Observer({ ...flags, feeds: out !== undefined && !gate }, kubelet);
  const feeder =
    out === undefined || gate
      ? undefined
      : new (await import("./feeder")).Feeder(client, { ...flags, out }, () =>
          observer.imageSocket(),
        );
  const rounds = new Rounds(client, flags, observer, gate, feeder);
  if (flags.once) return rounds.run();

  const stopped = interruption();
  log("info", `reporting node ${flags.node}${flags.kubelet ? ", with its kubelet's pods" : ""}`);
  let woken = new AbortController();
  stopped.addEventListener("abort", () => woken.abort());
  const events = {
    mayVouch: () => rounds.mayVouch(),
    onVouched: () => rounds.noteVouched(),
    onChange(): void {
      rounds.noteChanged();
      feeder?.syncSoon();
    },
    onDoubt(): void {
      rounds.reportSoon();
      feeder?.forget();
      woken.abort();
    },
  };
  if (kubelet || feeder) void stayConnected(flags.node, kubelet, events, stopped);
  const intervalMs = flags.interval * 1000;
  for (let failures = 0; !stopped.aborted; ) {
    let waitMs = intervalMs;
    woken = new AbortController();
    try {
      await rounds.run();
      if (failures > 0) log("info", "the service answers again");
      failures = 0;
    } catch (error) {
      rounds.reportSoon();
      failures++;
      // A service that does not listen is not troubled by tries, and waits for this host when it is back.
      const isDown = error instanceof NoAnswerError && error.code === "ECONNREFUSED";
      waitMs = backoffMs(isDown ? 0 : Math.min(failures, MOST_DOUBLINGS), intervalMs);
      waitMs = Math.max(waitMs, retryAfterMs(error));
      if (!isDown || failures === 1)
        log(
          "error",
          `${reasonOf(error)}; the host stays as it is; next try in ${Math.ceil(waitMs / 1000)} s`,
        );
    }
    await sleep(waitMs, woken.signal);
  }
  return EXIT.fine;
}

async function openGate(
  client: Client,
  { manifests, out, ...flags }: AgentFlags,
): Promise<Gate | undefined> {
  if (manifests === "" || out === "") throw new UsageError("--manifests and --out take a folder");
  if (manifests === undefined) return undefined;
  if (!out) throw new UsageError("--manifests needs --out");
  const real = (path: string): string =>
    statSync(path, { throwIfNoEntry: false }) ? realpathSync(path) : resolve(path);
  if (real(manifests) === real(out))
    throw new UsageError("--out must be another folder than --manifests, or nothing is held back");
  return new (await import("./gate")).Gate(client, { ...flags, manifests, out });
}

class Rounds {
  private readonly engines: ContainerReporter | undefined;
  private readonly troubles = new Troubles();
  private ledger: { revision: number; pods: StoredPod[] } | undefined;
  private sent = { text: "", at: 0, revision: 0, warnings: [] as string[] };
  private gated: Gated = { faults: [], refusals: [] };
  /** When the whole host was last seen to be as it was reported, and when a ping last said so. */
  private confirmedAt = Number.NEGATIVE_INFINITY;
  private vouchedAt = Number.NEGATIVE_INFINITY;
  /** The ledger has changed since the last report, whose receipt is how the agent learns of it. */
  private isBehind = false;

  constructor(
    private readonly client: Client,
    private readonly flags: AgentFlags,
    private readonly observer: Observer,
    private readonly gate: Gate | undefined,
    private readonly feeder: Feeder | undefined,
  ) {
    this.engines = flags.containers && new ContainerReporter(client, flags.node, flags.containers);
  }

  reportSoon(): void {
    this.sent = { ...this.sent, text: "" };
  }

  mayVouch(): boolean {
    const isFresh = performance.now() - this.confirmedAt < HEARTBEAT_MS;
    return isFresh && this.feeder !== undefined && this.sent.text !== "" && !this.isBehind;
  }

  noteVouched(): void {
    this.vouchedAt = performance.now();
  }

  noteChanged(): void {
    this.isBehind = true;
  }

  /** Facts first, so that the folder is judged against what the host really has. */
  async run(): Promise<number> {
    let complete = await this.report();
    if (this.gate) {
      const before = JSON.stringify(this.gated.faults);
      this.gated = await this.gate.run(this.sent.revision, () => this.livePods());
      if (JSON.stringify(this.gated.faults) !== before) complete = await this.report();
    }
    if (this.feeder) {
      await this.feeder.run(this.sent.revision, this.observer.pods);
      const faults = this.feeder.warnings;
      const areNew = JSON.stringify(faults) !== JSON.stringify(this.gated.faults);
      this.gated = { faults, refusals: [] };
      if (areNew) complete = await this.report();
    }
    const held = this.feeder?.held;
    this.troubles.set([
      ...new Set([...this.sent.warnings, ...this.gated.refusals, ...(held ? [held] : [])]),
    ]);
    if (!complete || held) return EXIT.failed;
    return this.gated.refusals.length > 0 ? EXIT.refused : EXIT.fine;
  }

  /** False if some part of the host could not be read. */
  private async report(): Promise<boolean> {
    const { node, reporter, kubelet } = this.flags;
    const { revision } = this.sent;
    if (kubelet && this.ledger?.revision !== revision)
      this.ledger = { revision, pods: await this.livePods() };
    const unread =
      (await this.engines?.report(() => this.gate?.written() ?? [], HEARTBEAT_MS)) ?? [];
    const observedAt = new Date().toISOString();
    const seen = await this.observer.observe(
      this.ledger?.pods ?? [],
      this.engines?.containers ?? [],
    );
    const warnings = [...this.gated.faults, ...unread, ...seen.warnings].slice(
      0,
      LIMITS.warningsPerReport,
    );
    const text = JSON.stringify([seen, warnings]);
    const expectant = this.ledger?.pods.some(
      ({ status }) =>
        (status.served && status.state === "Granted") ||
        (status.state === "Terminating" && !status.reporters),
    );
    const isVouchedFor = this.mayVouch() && performance.now() - this.vouchedAt < HEARTBEAT_MS;
    const everyMs = expectant ? EXPECTANT_MS : isVouchedFor ? VOUCHED_MS : HEARTBEAT_MS;
    if (text !== this.sent.text || performance.now() - this.sent.at > everyMs) {
      this.isBehind = false;
      const receipt = await this.client.report(node, reporter, { ...seen, warnings, observedAt });
      if (!receipt.applied)
        throw new Error(
          `the service has a later report from ${reporter}: is the clock behind, or does another agent report as node ${node}?`,
        );
      if (receipt.revision !== revision)
        log(
          "info",
          `reported ${seen.listeners?.length ?? "no"} listeners and ${seen.pods?.length ?? "no"} pods; revision ${receipt.revision}`,
        );
      const all = [...warnings.map(({ message }) => message), ...receipt.warnings];
      this.sent = { text, at: performance.now(), revision: receipt.revision, warnings: all };
    }
    const isWhole = !warnings.some(({ reason }) => /Unreadable|Unwritten/.test(reason));
    this.confirmedAt = isWhole ? performance.now() : Number.NEGATIVE_INFINITY;
    return isWhole;
  }

  private async livePods(): Promise<StoredPod[]> {
    return (
      (await collect(this.client.pods(this.flags.node, { live: true })).catch(unlessMissing)) ?? []
    );
  }
}
