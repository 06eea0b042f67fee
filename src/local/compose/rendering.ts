// What Compose and the user's programs have to be told, so that they act on this checkout with its ports.

import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { own } from "../../core/json";
import { describeRange, portVariable } from "../../core/ports/claim";
import { abridge } from "../../core/text";
import type { Claim } from "../../core/values";
import { ifPossible } from "../../host/errors";
import { readEnvFiles } from "../../host/files/compose";
import { writeState } from "../../host/state";
import { toLabel } from "../../manifest/compose/names";
import { type Addresses, correctedValues, envFilesAround, isLocal, readdress } from "./addresses";
import type { Config } from "./config";
import { renameFixed } from "./fixed-names";
import type { Identity } from "./identity";
import type { Remembered } from "./memory";
import { Override } from "./override";
import { claimsOfSlot, keyOfSlot, type Slot, servicesOf } from "./plan";
import { variableFor } from "./port-variables";
import type { Compose, Invocation } from "./program";

export class Rendering {
  readonly invocation: Invocation;
  private readonly addresses: Addresses;
  private readonly slots: Slot[];
  /** As Compose reads it once the variables are set. */
  private readonly followed: Config;

  constructor(
    private readonly compose: Compose,
    private readonly config: Config,
    private readonly identity: Identity,
    private readonly moved: Record<string, number>,
    /** Otherwise the override is for this command alone, and must not disturb an `up` that runs beside it. */
    lasts: boolean,
  ) {
    const overrideFile = identity.memory.override([this.paths, lasts]);
    this.slots = servicesOf(config, compose.line.scales).flatMap(({ slots }) => slots);
    const moves = this.slots.flatMap((slot) => {
      const first = own(moved, keyOfSlot(slot));
      return first === undefined ? [] : { slot, first };
    });
    const through = moves.flatMap(({ slot, first }) => {
      const found = ifPossible(() =>
        variableFor(slot, first, compose.files.layersOf(slot.service)),
      );
      return found ? [found] : [];
    });
    const ports = moves.flatMap(({ slot, first }) =>
      Array.from({ length: slot.count }, (_, at) => [slot.published.first + at, first + at]),
    );
    // Where two want one variable or had one number, the first has it.
    this.addresses = {
      envFiles: compose.files.envFiles,
      variables: Object.fromEntries(through.reverse()),
      moves: Object.fromEntries(ports.reverse()),
    };
    const variables = { ...correctedValues(this.addresses), ...this.addresses.variables };
    this.followed = Object.keys(variables).length > 0 ? compose.wholeConfig(variables) : config;

    const override = new Override();
    renameFixed(override, config, identity.name, identity.known.apart);
    for (const service of Object.keys(config.services)) {
      this.pinPorts(override, service);
      this.pinInnerAddresses(override, service);
    }
    if (lasts || !override.isEmpty) writeState(overrideFile, `${override}`);
    this.invocation = {
      project: identity.known.alias,
      override: override.isEmpty ? undefined : overrideFile,
      variables,
    };
  }

  /** For `env`, `run` and `ls`, which then need not ask Compose. */
  toRemember(): Remembered {
    const { published, exports, addresses, compose } = this;
    return {
      published,
      exports,
      addresses,
      engine: compose.engine,
      usedIn: process.cwd(),
      flags: compose.line.globalsWithout(),
      files: [...this.paths, ...compose.files.envFiles],
      usedAt: Date.now(),
    };
  }

  /** The ports that the stack has, each under the name of its service. */
  private get published(): Claim[] {
    return this.slots.flatMap((slot) => {
      const first = this.firstOf(slot);
      return first
        ? claimsOfSlot(slot, first).map((claim) => ({ ...claim, name: slot.service }))
        : [];
    });
  }

  /** All that `portledger env` prints, but for the values of `.env`, which are read afresh. */
  private get exports(): Record<string, string> {
    const { compose, identity } = this;
    const ports = this.slots.flatMap((slot) => {
      const [first, label] = [this.firstOf(slot), toLabel(slot.service)];
      const names = Array.from(
        { length: slot.count },
        (_, at) => [`${label}-${slot.target + at}`, at] as const,
      );
      return first
        ? [[label, 0] as const, ...names].map(([name, at]) => [portVariable(name), `${first + at}`])
        : [];
    });
    const files = [...this.paths, identity.memory.override([this.paths, true])];
    const profiles = compose.line.global("--profile");
    return {
      ...this.addresses.variables,
      ...Object.fromEntries(
        ports.filter(([name], at) => ports.findIndex(([other]) => other === name) === at),
      ),
      COMPOSE_PROJECT_NAME: identity.name,
      COMPOSE_FILE: files.join(compose.files.separator),
      ...(compose.files.envFiles.some((file) => file !== join(compose.folder, ".env")) && {
        COMPOSE_ENV_FILES: compose.files.envFiles.join(","),
      }),
      ...(profiles.length > 0 && { COMPOSE_PROFILES: profiles.join(",") }),
    };
  }

  /** The addresses that still name a port which has moved. Only names are told, since values may be secrets. */
  warnings(): string[] {
    const { moves } = this.addresses;
    const stale = (values: Map<string, string>): string[] => [
      ...readdress(values, isLocal, moves).keys(),
    ];
    const warnings: string[] = [];
    const warn = (names: string[], where: string, advice: string): void => {
      if (names.length > 0)
        warnings.push(
          `${abridge(names, 5)} ${where} still ${names.length > 1 ? "point" : "points"} at another checkout's port; ${advice}`,
        );
    };
    const { folder, envFiles } = this.compose.files;
    const corrected = [...envFiles, ...envFilesAround(folder), ...envFilesAround(process.cwd())];
    const others = [...new Set(corrected.map(dirname))].flatMap((each) =>
      (ifPossible(() => readdirSync(each)) ?? [])
        .filter((name) => /^\.env\.(local|dev|test)/.test(name) && !/example|sample/.test(name))
        .map((name) => join(each, name)),
    );
    for (const file of new Set([...corrected, ...others])) {
      const outer = (name: string): string | undefined => own(this.addresses.variables, name);
      const values = ifPossible(() => readEnvFiles([file], outer)) ?? new Map<string, string>();
      const names = stale(new Map([...values, ...Object.entries(this.addresses.variables)]));
      const isCorrected = corrected.includes(file.replace(/\.local$/, ""));
      warn(
        names,
        `in ${file}`,
        isCorrected
          ? 'portledger run and eval "$(portledger env)" correct that'
          : "build it from a variable of portledger env",
      );
    }
    for (const [name, service] of Object.entries(this.followed.services)) {
      const values = [
        ...environmentOf(service),
        ...Object.entries(service.build?.args ?? {}).map(
          ([key, value]) => [key, `${value}`] as const,
        ),
      ];
      // Within a container, localhost with its own port is most likely itself.
      const inner = new Set(service.ports?.map(({ target }) => `${target}`));
      const outward = Object.fromEntries(
        Object.entries(moves).filter(([port]) => !inner.has(port)),
      );
      const names = [...readdress(new Map(values), isLocal, outward).keys()];
      warn(names, `of service ${name}`, "build it and the published port from one variable");
    }
    return warnings;
  }

  private get paths(): string[] {
    return this.compose.files.paths.map((file) => resolve(file));
  }

  private firstOf(slot: Slot): number | undefined {
    return (
      own(this.moved, keyOfSlot(slot)) ?? (slot.kind === "range" ? undefined : slot.published.first)
    );
  }

  /** Whatever the variables do to the file, each port ends up where it was claimed. */
  private pinPorts(override: Override, service: string): void {
    const written = this.config.services[service]?.ports ?? [];
    const followed = this.followed.services[service]?.ports ?? [];
    const numbers = new Map(
      this.slots
        .filter((slot) => slot.service === service)
        .flatMap((slot) => {
          const first = own(this.moved, keyOfSlot(slot));
          return (first === undefined ? [] : slot.entries).map((entry) => {
            const at = (first ?? 0) + entry.target - slot.target;
            return [entry, describeRange({ first: at, last: at + slot.replicas - 1 })] as const;
          });
        }),
    );
    const wanted = written.map((entry, at) => ({
      ...(followed.length === written.length ? followed[at] : entry),
      published: numbers.get(entry) ?? entry.published,
    }));
    if (
      wanted.length !== followed.length ||
      wanted.some(({ published }, at) => published !== followed[at]?.published)
    )
      override.set("services", service, "ports", wanted);
  }

  /** `db:${DB_PORT}` has followed the variable too, though between containers the port has not moved. */
  private pinInnerAddresses(override: Override, service: string): void {
    const written = new Map(environmentOf(this.config.services[service]));
    const values = new Map(environmentOf(this.followed.services[service]));
    const pinned = new Map<string, string>();
    for (const slot of this.slots) {
      const [first, other] = [
        own(this.moved, keyOfSlot(slot)),
        this.followed.services[slot.service],
      ];
      if (!first || !other?.ports?.some(({ target }) => target === slot.target)) continue;
      const isHost = (host: string): boolean =>
        host === slot.service || host === other.container_name;
      for (const [name, value] of readdress(new Map([...values, ...pinned]), isHost, {
        [first]: slot.published.first,
      }))
        if (values.get(name) !== written.get(name)) pinned.set(name, value);
    }
    if (pinned.size > 0)
      override.set("services", service, "environment", Object.fromEntries(pinned));
  }
}

function environmentOf(service: Config["services"][string] | undefined): [string, string][] {
  return Object.entries(service?.environment ?? {}).map(([name, value]) => [name, value ?? ""]);
}
