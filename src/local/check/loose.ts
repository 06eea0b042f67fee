// Reads what meets on one host: Compose projects, manifests and quadlets, each by itself.

import { dirname, resolve, sep } from "node:path";
import { StatusError } from "../../core/errors";
import { at } from "../../core/json";
import { type Document, Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import { abridge, quote } from "../../core/text";
import { ifPossible } from "../../host/errors";
import { isDefaultFile } from "../../host/files/compose";
import { identityOf, isFile, parseFile, readBytes } from "../../host/files/read";
import type { FileSource } from "../../host/files/sources";
import type { Found } from "../../host/files/walk";
import { UNSET } from "../../manifest/compose/interpolate";
import { isSwarmStack } from "../../manifest/compose/swarm";
import { isNearMiss } from "../../manifest/fields";
import { hasTemplate } from "../../manifest/formats";
import { requireDistinct } from "../../manifest/names";
import { decodeText } from "../../manifest/parse/text";
import { readQuadlet } from "../../manifest/quadlet/quadlet";
import { settingsOf } from "../../manifest/quadlet/unit-file";
import type { Manifests } from "../../manifest/read";
import { openQuadlet, yamlOf } from "./quadlets";
import { RENDER_IT } from "./strays";
import { asFault, type Tally } from "./tally";
import type { Units } from "./units";
import type { Part } from "./variants";

/** As a chart's values do, or a machine's settings with manifests inside. */
function hidesHostPort({ value }: Document): boolean {
  return !at(value, "kind") && /hostPort\\?"?: ?\\?"?[1-9]/.test(JSON.stringify(value));
}

export class LooseReader {
  readonly parts: Part[] = [];
  /** The files that quadlets play, which are no manifests of their own. */
  readonly played = new Set<string>();
  private readonly profiles = { chosen: new Set<string>(), known: new Set<string>() };
  private readonly projects = new Map<string, string>();
  /** By folder, what is applied together. */
  private readonly applied = new Map<string, [Map<string, PodTemplate>, Set<unknown>]>();
  private readonly named: Set<string>;

  constructor(
    paths: readonly string[],
    private readonly units: Pick<Units, "isUnlisted" | "isNearTool">,
    private readonly tally: Tally,
  ) {
    this.named = new Set(paths.map((path) => resolve(path)));
  }

  /** `hasInstances` says of a template that some file beside it is an instance of it. */
  addQuadlet(found: Found, hasInstances: boolean): void {
    const { path: file, named } = found;
    try {
      const quadlet = openQuadlet(found);
      const readYaml = (written: string): PodTemplate[] | undefined => {
        const path = yamlOf(file, written);
        if (!path) return undefined;
        this.played.add(identityOf(path));
        return this.tally.read({ documents: parseFile(readBytes(path), path) }).templates;
      };
      const instances = settingsOf(quadlet.settings, "Install", "DefaultInstance");
      if (quadlet.stem.endsWith("@") && instances.length === 0) {
        const message = "runs only as an instance; link NAME@INSTANCE to it to check one";
        if (!hasInstances)
          this.tally.warnOfFile(file, message, { unread: "quadlet template", isNote: true });
        return;
      }
      const templates = readQuadlet({ ...quadlet, readYaml }, this.tally);
      this.parts.push({ file, templates, services: [], nodes: [] });
      this.tally.judged.push("quadlet");
    } catch (error) {
      this.giveUp({ files: [file], named }, asFault(error, { file }), false);
    }
  }

  /** `isAlone` if the user has asked about nothing else. */
  addSource(source: FileSource, isAlone: boolean): void {
    const { files, named, folder, documents } = source;
    const [file = ""] = files;
    const isUnlisted = !named && !folder && this.units.isUnlisted(file);
    const swarm =
      folder !== undefined &&
      isFile(file) &&
      isSwarmStack(documents, resolve(file).split(sep).slice(-2).join("/"), isDefaultFile(file));
    let manifests: Manifests;
    try {
      if (source.fault) throw source.fault;
      manifests = this.tally.read({ ...source, compose: { ...source.compose, swarm } });
    } catch (error) {
      const fault = asFault(error, { file });
      if (isUnlisted) this.leaveOut(file);
      else this.giveUp(source, fault, isAlone);
      return;
    }
    const { templates, services, nodes, remarks } = manifests;
    const counts = templates.length + services.length + nodes.length > 0;
    if (isUnlisted) {
      if (counts || remarks.length > 0) this.leaveOut(file);
      return;
    }
    const isProject = folder !== undefined;
    const isApplied = named || this.named.has(dirname(resolve(file)));
    try {
      if (isApplied && !isProject) this.requireNew(file, manifests);
    } catch (error) {
      this.tally.fail(error);
      return;
    }
    this.tally.keep(manifests);
    for (const each of manifests.profiles) this.profiles.known.add(each);
    for (const each of source.compose?.profiles ?? []) this.profiles.chosen.add(each);
    if (!counts && !named && documents.some(hidesHostPort)) {
      const message = "has a hostPort, and is no manifest; check what is made of it";
      this.tally.warnOfFile(file, message, { unread: "file with a hostPort", isNote: true });
    }
    if (!counts) return;
    const own = source.compose?.files ? this.withOwnName(templates) : templates;
    this.parts.push({ file, templates: own, services, nodes, isApplied, isProject });
    this.tally.judged.push(swarm ? "Swarm stack" : isProject ? "Compose project" : "manifest file");
  }

  /** Compose takes any name for a profile, and then leaves the services of the intended one off. */
  warnOfProfiles(): void {
    const known = [...this.profiles.known];
    for (const profile of this.profiles.chosen) {
      if (["", "*", ...known].includes(profile)) continue;
      const meant = known.find((each) => isNearMiss(profile, each));
      const others = known.length > 0 ? `; there are ${abridge(known, 8)}` : "";
      this.tally.warn(
        Location.of(null, [...this.projects.values()][0] ?? this.parts[0]?.file),
        `no service has the profile ${quote(profile)}${meant ? `; did you mean ${meant}?` : others}`,
        { unread: "unknown profile" },
      );
    }
  }

  /** `kubectl apply` on the folder would let the later of two namesakes replace the earlier. */
  private requireNew(file: string, { templates, nodes }: Manifests): void {
    const folder = isFile(file) ? dirname(resolve(file)) : "";
    const [workloads, names] = this.applied.get(folder) ?? [new Map(), new Set()];
    this.applied.set(folder, [workloads, names]);
    requireDistinct(templates, true, workloads);
    for (const { name } of nodes) {
      if (names.has(name))
        throw new StatusError("Invalid", `${file}: node ${name} is described twice`, [], { file });
      names.add(name);
    }
  }

  /** Two checkouts of one stack. */
  private withOwnName(templates: PodTemplate[]): PodTemplate[] {
    const [first] = templates;
    if (first?.kind !== "Service") return templates;
    const { namespace: written, where } = first;
    const earlier = this.projects.get(written);
    let namespace = written;
    for (let count = 2; this.projects.has(namespace); count++)
      namespace = `${written.slice(0, 56)}-${count}`;
    this.projects.set(namespace, where.document.file ?? "");
    if (earlier === undefined) return templates;
    this.tally.warn(
      where,
      `the project ${written} is also at ${earlier}, so this one is checked as ${namespace}; Compose takes both for one unless -p or COMPOSE_PROJECT_NAME names them apart`,
      { topic: "project name" },
    );
    return templates.map((each) => (each.kind === "Service" ? { ...each, namespace } : each));
  }

  private leaveOut(file: string): void {
    const message = "no kustomization lists it; name it to check it by itself";
    this.tally.warnOfFile(file, message, { unread: "unlisted file", isNote: true });
  }

  /** What lacks a variable, or was only found and is no manifest yet, is told of. The rest is broken. */
  private giveUp(
    { files: [file = ""], named, folder }: Pick<FileSource, "files" | "named" | "folder">,
    fault: StatusError,
    isAlone: boolean,
  ): void {
    const text = named ? "" : ifPossible(() => decodeText(readBytes(file)));
    const isUnset = fault.causes.some(({ reason }) => reason === UNSET) && isFile(file);
    const [message, unread] =
      isUnset && !(named && isAlone)
        ? ["lacks a variable; set it, or pass --env-file", "Compose project"]
        : text === undefined
          ? ["--exclude leaves it out", "unreadable file"]
          : hasTemplate(text)
            ? [RENDER_IT, "template"]
            : !named && !folder && this.units.isNearTool(file)
              ? ["may be a patch, and nothing lists it", "unlisted file"]
              : [];
    if (message) this.tally.warnOfFile(file, `${message} (${fault.message})`, { unread });
    else this.tally.fail(fault);
  }
}
