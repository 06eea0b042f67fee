// Puts a project's files together: each document over the one before, with `include` and `extends`
// followed. Nothing is merged here. A service is its layers, so that each value keeps its line.

import { spend } from "../../core/budget";
import { at, isObject } from "../../core/json";
import { type Document, Location } from "../../core/location";
import { quote } from "../../core/text";
import { text } from "../fields";
import { Override } from "../parse/yaml-schema";
import { interpolate, type Variables } from "./interpolate";
import { descend, itemsOf, keysOf, type Layer } from "./layers";

/** The files around a project. Without them, only `extends` within a document is followed. */
export interface ProjectFiles {
  /** A path starts from the project's folder. `from` is the entry that has it. */
  read(path: string, from: Location): Document[];
  /** The files as a project in `folder` sees them. */
  enter(folder: string): ProjectFiles;
  /** `outer`, over the variables of this folder's `.env`, or of `envFiles`. */
  variables(outer: Variables | undefined, envFiles: string[]): Variables;
  /** Equal for the same file. */
  resolve(path: string): string;
}

interface Scope {
  files?: ProjectFiles;
  variables?: Variables;
  /** The files and services that led here. */
  trail: readonly string[];
}

const REMOTE = /^([a-z][a-z+]*:\/\/|git@|github\.com\/)/i;
/** Files that include each other twice stand for ever more. */
const MOST_REFERENCES = 20_000;
const LONGEST_TRAIL = 100;

export class Project {
  /** By name, in the order in which they first appear. */
  readonly services = new Map<string, Layer[]>();
  readonly networks: Layer[] = [];
  private references = 0;

  constructor(
    documents: readonly Layer[],
    scope: Omit<Scope, "trail">,
    private readonly warn: (where: Location, message: string) => void,
  ) {
    this.addAll(this.services, documents, { ...scope, trail: [] });
  }

  private addAll(services: Map<string, Layer[]>, documents: readonly Layer[], scope: Scope): void {
    for (const { value, where } of documents) {
      const document = { value, where, variables: scope.variables };
      const included = new Map<string, Layer[]>();
      for (const entry of itemsOf(descend([document], "include")))
        this.include(included, entry, scope);
      this.networks.push(...descend([document], "networks"));
      if (at(value, "services") instanceof Override) services.clear();
      const own = descend([document], "services");
      for (const name of new Set([...included.keys(), ...keysOf(own)])) {
        const layers = this.resolve(name, own, included, scope);
        const earlier = own.some((each) => at(each.value, name) instanceof Override)
          ? []
          : (services.get(name) ?? []);
        for (const layer of layers) earlier.push(layer);
        if (earlier.length > 0) services.set(name, earlier);
        else services.delete(name);
      }
    }
  }

  private include(services: Map<string, Layer[]>, entry: Layer, scope: Scope): void {
    const listed = (key: string): Layer[] =>
      descend([entry], key).flatMap((each) => (Array.isArray(each.value) ? itemsOf([each]) : each));
    const written = isObject(entry.value) ? listed("path") : [entry];
    if (written.length === 0) throw entry.where.missing("path");
    const paths = written.map(textOf);
    const files = this.reach(paths, entry, scope, "the ports of included files");
    if (!files) return;
    const [folder = `${paths[0]}/..`] = listed("project_directory").map(textOf);
    const inner = files.enter(folder);
    const variables = inner.variables(
      scope.variables,
      listed("env_file").map(textOf).map(files.resolve),
    );
    const trail = this.follow(scope, paths.map(files.resolve).join(), entry);
    this.addAll(
      services,
      paths.flatMap((path) => layersOf(files.read(path, entry.where))),
      { files: inner, variables, trail },
    );
  }

  /** The layers of a service in one document: those of its base, and then its own. */
  private resolve(
    name: string,
    services: readonly Layer[],
    included: ReadonlyMap<string, Layer[]>,
    scope: Scope,
  ): Layer[] {
    const own = descend(services, name).map((layer) => ({
      ...layer,
      where: layer.where.about("Service", name),
    }));
    const base = descend(own, "extends").at(-1);
    return [
      ...(included.get(name) ?? []),
      ...(base ? this.inherit(base, services, included, scope) : []),
      ...own,
    ];
  }

  private inherit(
    base: Layer,
    services: readonly Layer[],
    included: ReadonlyMap<string, Layer[]>,
    scope: Scope,
  ): Layer[] {
    const [named] = isObject(base.value) ? descend([base], "service") : [base];
    if (!named) throw base.where.missing("service");
    const [name, path] = [textOf(named), descend([base], "file").map(textOf)[0]];
    const files = path
      ? this.reach([path], base, scope, "the ports that the service inherits")
      : scope.files;
    if (path && !files) return [];
    const other = path && files?.read(path, base.where);
    const there = other
      ? descend(
          layersOf(other).map((layer) => ({ ...layer, variables: scope.variables })),
          "services",
        )
      : services;
    const trail = this.follow(
      scope,
      `${path ? files?.resolve(path) : base.where.document.file} ${name}`,
      base,
    );
    const layers = this.resolve(name, there, other ? new Map() : included, {
      ...scope,
      files: path ? files?.enter(`${path}/..`) : files,
      trail,
    });
    if (layers.length === 0)
      throw named.where.invalid(
        `names the service ${quote(name)}, which ${path ? quote(path) : "this file"} does not have`,
      );
    return layers;
  }

  private reach(
    paths: readonly string[],
    { where }: Layer,
    { files }: Scope,
    hidden: string,
  ): ProjectFiles | undefined {
    const remote = paths.some((path) => REMOTE.test(path));
    if (files && !remote) return files;
    const why = remote
      ? "it is remote; check the output of docker compose config instead"
      : "only the command line reads other files";
    this.warn(where, where.remark(`is not followed, so ${hidden} are not checked: ${why}`));
    return undefined;
  }

  private follow({ trail }: Scope, step: string, { where }: Layer): string[] {
    spend(50);
    if (trail.includes(step)) throw where.invalid("leads back to itself");
    where.requireWithin("levels of include and extends", trail.length + 1, LONGEST_TRAIL);
    where.requireWithin(
      "uses of include and extends, at least",
      ++this.references,
      MOST_REFERENCES,
    );
    return [...trail, step];
  }
}

export function layersOf(documents: readonly Document[]): Layer[] {
  return documents.map((each) => ({ value: each.value, where: new Location(each) }));
}

function textOf({ value, where, variables = () => undefined }: Layer): string {
  return interpolate(where.parse(text, value), variables, where, () => {});
}
