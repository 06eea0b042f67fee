// Which project a checkout is. It follows from the checkout, never from who came up first, and once
// it is remembered it stays, since volumes go by it.

import { readFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { digest } from "../../core/digest";
import { ifPossible } from "../../host/errors";
import { identityOf } from "../../host/files/read";
import { type Checkout, checkoutOf, worktreesOf } from "../../host/git";
import { isElsewhere } from "../../host/listeners";
import { withLock } from "../../host/state";
import { tell } from "../../host/terminal";
import { asComposeNames, toLabel } from "../../manifest/compose/names";
import type { Config, ProjectContainer } from "./config";
import { fixedNamesOf, keyOfFixed } from "./fixed-names";
import { livingStacks, Memory, nameOf, type Remembered } from "./memory";
import type { Compose } from "./program";

/** Going on would touch another checkout's containers or volumes. */
export class Refusal extends Error {}

/** What the engine has under the name that Compose would use. */
interface Evidence {
  containers: ProjectContainer[];
  /** Undefined if the engine is on another machine. */
  volumes: string[] | undefined;
}

export class Identity {
  readonly checkout: Checkout | undefined;
  readonly memory: Memory;
  known: Remembered;
  /** It has been decided just now, so nothing rests on it yet. */
  private isFresh = false;

  constructor(
    private readonly compose: Compose,
    private readonly config: Config,
  ) {
    const { folder, givenName } = compose;
    this.checkout = checkoutOf(folder);
    const isMeant = (each: Remembered): boolean =>
      each.folder === folder && nameOf(each) === givenName;
    this.memory =
      (givenName && Memory.all().find((each) => isMeant(each.read()))) ||
      Memory.of(folder, config.name, givenName !== undefined);
    this.known = this.memory.read();
  }

  get name(): string {
    return nameOf(this.known);
  }

  /** The project's own ports are main's. With -p it may be main that is meant. */
  get isLinked(): boolean {
    const isOthers = ({ folder, ...other }: Remembered): boolean =>
      folder !== this.compose.folder && nameOf(other) === this.name;
    return (
      this.checkout?.worktree !== undefined && !(this.known.given && livingStacks().some(isOthers))
    );
  }

  get isMain(): boolean {
    return (
      this.checkout !== undefined &&
      !this.checkout.worktree &&
      !this.known.alias &&
      !this.known.given
    );
  }

  update(changes: Remembered): void {
    this.known = { ...this.known, ...changes };
    this.memory.update(this.known);
  }

  /** A command that only looks does not take a free name, which would keep it from a stack that has volumes under it. */
  async settle(takesName: boolean): Promise<void> {
    const { compose, config } = this;
    const unseen = fixedNamesOf(config).filter(
      (each) => this.known.apart?.[keyOfFixed(each)] === undefined,
    );
    if (this.known.folder && unseen.length === 0) return;
    const asked = this.known.alias ?? config.name;
    const evidence = {
      containers: await compose.containers(asked),
      volumes: await compose.volumes(asked),
    };
    await withLock("names", () => {
      this.known = this.memory.read();
      this.isFresh = !this.known.folder;
      const existed = this.isFresh && this.decide(evidence);
      this.keepApart(existed, this.name === asked ? evidence : { containers: [], volumes: [] });
      if (takesName || existed || this.known.alias || !this.isFresh) this.update({});
    });
  }

  /** Returns whether the stack was there before it was first seen, and so must stay as it is. */
  private decide({ containers, volumes }: Evidence): boolean {
    const { compose, config, checkout, memory } = this;
    const { folder } = compose;
    const given = compose.givenName !== undefined;
    const stacks = livingStacks();
    const before = given ? Memory.of(folder, config.name) : memory;
    const { alias, ports = {} } = before.isFromBefore ? before.read() : {};
    // That release kept its override for as long as the picks were in force.
    const override = ifPossible(() => readFileSync(before.override(), "utf8")) ?? "";
    const moved = Object.fromEntries(
      Object.entries(ports).filter(([, port]) => override.includes(`"${port}`)),
    );
    this.known = {
      ...this.known,
      folder,
      gitFolder: checkout?.gitFolder,
      project: config.name,
      given,
      ports,
      moved,
    };

    const byFlag = stacks.some(
      (each) => each.given && each.folder === folder && each.project === config.name,
    );
    const ranHere =
      !byFlag && containers.some((each) => each.folder && identityOf(each.folder) === folder);
    const existed =
      ranHere || (before.isFromBefore && (alias !== undefined || volumes?.length !== 0));
    if (given) return existed;
    const main = this.mainFolder();
    const isMains = main !== undefined && compose.files.nameIn(main) === config.name;
    if (existed) {
      this.known.sharesWith = isMains && !alias ? main : undefined;
      if (alias && !checkout?.worktree)
        tell(
          `note: this checkout stays ${alias}, which has its volumes; -p ${config.name} reaches those of ${config.name}`,
        );
      return true;
    }
    const holder = stacks.find(
      (each) =>
        !each.given &&
        nameOf(each) === config.name &&
        each.folder !== folder &&
        !this.isOwnWorktree(each.folder),
    );
    const hasVolumes = !isMains && !holder && Boolean(volumes?.length) && containers.length === 0;
    if (checkout?.worktree && !hasVolumes && (isMains || !this.namesItself()))
      this.takeAlias(`this is a linked worktree`);
    else if (holder) this.takeAlias(`${config.name} is the project in ${holder.folder}`);
    return hasVolumes;
  }

  /** A name in the Compose file is the repository's, whatever main's branch says today. */
  private namesItself(): boolean {
    const { folder } = this.compose;
    const byFolder =
      folder === this.checkout?.root && asComposeNames(basename(folder)) === this.config.name;
    return byFolder || this.compose.files.variables("COMPOSE_PROJECT_NAME") === this.config.name;
  }

  private takeAlias(why: string): void {
    const { checkout, compose, config } = this;
    // By git's own folder for it, which stays when the worktree moves.
    const seed = checkout?.worktree
      ? join(checkout.gitFolder, relative(checkout.root, compose.folder))
      : compose.folder;
    const label = toLabel(checkout?.worktree?.id ?? "").slice(0, 24);
    const parts = [
      config.name,
      config.name.includes(label) ? [] : label,
      digest(seed + config.name).slice(0, 6),
    ];
    this.known.alias = parts.flat().join("-");
    tell(
      `note: ${why}, so its project is ${this.name}; -p ${config.name} would act on ${config.name} instead`,
    );
  }

  private keepApart(existed: boolean, { containers, volumes = [] }: Evidence): void {
    const services = Object.keys(this.config.services).sort();
    const others = livingStacks().filter((each) => nameOf(each) !== this.name);
    const isCopy = this.known.alias !== undefined || this.isLinked;
    const apart = { ...this.known.apart };
    for (const fixed of fixedNamesOf(this.config)) {
      const key = keyOfFixed(fixed);
      const isInUse =
        fixed.kind === "container"
          ? containers.some(({ name }) => name === fixed.name)
          : existed || volumes.includes(fixed.name);
      // Two different projects may mean to share a network or a volume.
      const isTaken = others.some(
        (each) =>
          each.apart?.[key] === false &&
          (fixed.kind === "container" || `${each.services}` === `${services}`),
      );
      apart[key] ??= !isInUse && (isCopy || isTaken);
    }
    this.known = { ...this.known, apart, services };
  }

  /** The project runs from `other` too. Returns whether this checkout has taken another name for that. */
  meet(other: string | undefined): boolean {
    const { folder, givenName } = this.compose;
    if (other === undefined || givenName || this.known.alias) return false;
    // It has a name of its own, so it has acted on this one by -p or through plain Compose.
    if (
      livingStacks().some(
        (each) => each.folder === other && (each.alias || each.given) && each.project === this.name,
      )
    )
      return false;
    if (!this.isFresh || this.isOwnWorktree(other) || other === this.known.sharesWith)
      throw new Refusal(
        `the project ${this.name} is up from ${other}, and ${folder} has the same name and volumes; run portledger compose down there first, or pass -p ${this.name} to act on those containers`,
      );
    this.takeAlias(`${this.name} is up from ${other}`);
    this.known.apart = {};
    this.keepApart(false, { containers: [], volumes: [] });
    this.update({});
    return true;
  }

  /** The other checkouts that have some of its volumes. */
  sharers(): string[] {
    const { folder } = this.compose;
    const { checkout, known } = this;
    const fixed = Object.keys(known.apart ?? {}).filter(
      (key) => key.startsWith("volume ") && !known.apart?.[key],
    );
    const shares = (other: Remembered): boolean =>
      !other.given &&
      (nameOf(other) === this.name || fixed.some((key) => other.apart?.[key] === false));
    const unseen = (checkout ? worktreesOf(checkout) : [])
      .map((root) => join(root, relative(checkout?.root ?? "", folder)))
      .filter((each) => {
        const memory = Memory.of(each, this.name);
        return memory.isFromBefore && !memory.read().alias;
      });
    const all = [
      ...livingStacks()
        .filter(shares)
        .map((each) => each.folder),
      ...unseen,
      fixed.length > 0 ? this.mainFolder() : known.sharesWith,
    ];
    return [...new Set(all)].flatMap((each) => (each && isElsewhere(each, folder) ? each : []));
  }

  /** The same project in the main checkout, if this is a linked worktree. */
  private mainFolder(): string | undefined {
    const { root = "", worktree } = this.checkout ?? {};
    return worktree?.main && join(worktree.main, relative(root, this.compose.folder));
  }

  private isOwnWorktree(folder: string): boolean {
    const main = checkoutOf(folder)?.worktree?.main;
    return main !== undefined && main === this.checkout?.root;
  }
}
