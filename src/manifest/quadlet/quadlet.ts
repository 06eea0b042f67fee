// Podman quadlets: .container, .pod and .kube files.

import { at } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import { rangeOf } from "../../core/ports/claim";
import { quote } from "../../core/text";
import { boundBy, hostNetworkWarning, toPod } from "../compose/mapped-pod";
import { toLabel } from "../compose/names";
import { type PortMapping, readPort } from "../compose/ports";
import type { ReadContext } from "../context";
import { isNearMiss } from "../fields";
import { type Setting, settingsOf, wordsOf } from "./unit-file";

/** By a file's extension. */
export const SECTIONS = new Map([
  ["container", "Container"],
  ["pod", "Pod"],
  ["kube", "Kube"],
]);

/** The label of a template that names its systemd service. */
export const UNIT_LABEL = "PODMAN_SYSTEMD_UNIT";

export interface Quadlet {
  file: string;
  /** The file's name is `stem.type`. */
  stem: string;
  type: string;
  /** Its own, and then those of its drop-ins. */
  settings: readonly Setting[];
  /** The workloads in a file that `Yaml=` names. Undefined if it is not there. */
  readYaml(path: string): PodTemplate[] | undefined;
}

type Value = Pick<Setting, "value" | "where">;

const KEYS = ["PublishPort", "Network", "PodmanArgs"];

export function readQuadlet(quadlet: Quadlet, context: ReadContext): PodTemplate[] {
  const { file, stem, type, settings } = quadlet;
  const section = SECTIONS.get(type) ?? "";
  requireKnownKeys(settings, section);
  const where = new Location({ value: null, file, number: 1, lineOf: () => 1 });
  const written = (key: string): Value[] => settingsOf(settings, section, key);
  const fill = filler(quadlet);
  const flags = written("PodmanArgs").flatMap(flagsIn);
  const all = (key: string, ...names: string[]): Value[] =>
    [...written(key), ...flags.filter(({ name }) => names.includes(name))].map((each) => ({
      ...each,
      value: fill(each.value).replace(/^"(.*)"$/, "$1"),
    }));

  const networks = all("Network", "--network", "--net");
  const onHost = networks.find(({ value }) => /^host(:|$)/.test(value));
  const shared = [
    ...all("Pod", "--pod").filter(({ value }) => !value.startsWith("new:")),
    ...networks.filter(({ value }) => /^(none$|container:)|\.container$/.test(value)),
  ][0];
  const published = all("PublishPort", "-p", "--publish");
  where.requireWithin("published ports", published.length, LIMITS.claimsPerPod);
  const warnings: string[] = [];
  if (shared && published[0])
    warnings.push(
      shared.where.remark(`with ${quote(shared.value)}, Podman publishes none of its own ports`),
    );
  const asked = [...published, ...(onHost ? all("ExposeHostPort", "--expose") : [])];
  const mappings = shared ? [] : asked.flatMap((each) => readMapping(each, context));

  const played = type === "kube" ? playedBy(quadlet, all("Yaml"), context) : [];
  const pods = played.length > 0 ? played : [undefined];
  const service = written("ServiceName").at(-1)?.value ?? (type === "pod" ? `${stem}-pod` : stem);
  return pods.map((pod, index) => {
    const hostNetwork = onHost !== undefined || pod?.manifest.spec.hostNetwork === true;
    const ports = [...(pod ? portsOf(pod, mappings) : []), ...(index === 0 ? mappings : [])];
    const label = toLabel(pods.length > 1 ? `${stem}-${pod?.name}` : stem) || "unit";
    const name = `${label}.${type}`;
    const told = hostNetwork ? [hostNetworkWarning(onHost?.where ?? where, ports)] : [];
    return {
      ...toPod({ name: label, image: label }, boundBy(ports, hostNetwork), hostNetwork, where),
      ...{ kind: "Quadlet", namespace: context.namespace, name, podName: name },
      labels: { [UNIT_LABEL]: `${service}.service` },
      warnings: [...warnings, ...told],
    };
  });
}

/** The generator makes no service of a file with a key that it does not know. */
function requireKnownKeys(settings: readonly Setting[], own: string): void {
  for (const { section, key, where } of settings) {
    if (section === own && !KEYS.includes(key)) {
      const meant = KEYS.find((known) => isNearMiss(key, known));
      if (meant) throw where.invalid(`is not a known key; did you mean ${meant}?`);
    }
    if (section !== own && key === "PublishPort" && !/^X-/.test(section))
      throw where.invalid(`has no effect here; it belongs under [${own}]`);
  }
}

/** Fills in the specifiers and variables that the files themselves settle. */
function filler({ stem, settings }: Quadlet): (text: string) => string {
  const [prefix, own] = stem.split("@");
  const instance = own || settingsOf(settings, "Install", "DefaultInstance").at(-1)?.value;
  const specifiers = new Map([
    ["i", instance],
    ["I", instance],
    ["p", prefix],
    ["N", stem],
  ]);
  const specified = (text: string): string =>
    text.replace(/%(.)/g, (whole, letter) => specifiers.get(letter) ?? whole);
  const variables = new Map(
    settingsOf(settings, "Service", "Environment")
      .flatMap(({ value }) => wordsOf(specified(value)))
      .map((word) => [word.split("=", 1)[0], word.slice(word.indexOf("=") + 1)]),
  );
  return (text) =>
    specified(text).replace(/\$\{?(\w+)\}?/g, (whole, name) => variables.get(name) ?? whole);
}

function flagsIn({ value, where }: Value): (Value & { name: string })[] {
  return wordsOf(value).flatMap((word, index, words) => {
    const [, name, own] = /^(--[\w-]+|-p)=?(.*)$/.exec(word) ?? [];
    return name ? { name, value: own || words[index + 1] || "", where } : [];
  });
}

function readMapping({ value, where }: Value, context: ReadContext): PortMapping[] {
  const unknown = /\$\{?\w+\}?|%\w/.exec(value)?.[0];
  if (unknown) {
    const message = `is not checked, since only systemd knows ${unknown.slice(0, 80)}; Environment= under [Service] is read`;
    context.warn(where, where.remark(message), { unread: "port with a variable" });
    return [];
  }
  const [ports, protocols = ""] = value.split(/\/(.*)/);
  return protocols
    .split(",")
    .map((protocol) => readPort(`${ports}${protocol && `/${protocol}`}`, where, (text) => text));
}

function playedBy(quadlet: Quadlet, files: readonly Value[], context: ReadContext): PodTemplate[] {
  return files.flatMap(({ value, where }) => {
    const pods = quadlet.readYaml(value);
    if (!pods)
      context.warn(
        where,
        where.remark(`${quote(value)} is not here, so its ports are not checked`),
        {
          unread: "file that a quadlet names",
        },
      );
    return pods ?? [];
  });
}

/** Podman runs one replica, and a `PublishPort` takes the place of the same container port's. */
function portsOf(pod: PodTemplate, published: readonly PortMapping[]): PortMapping[] {
  return pod.claimLocations.flatMap(({ claim, where }) => {
    const entry = where.path
      .slice(0, -1)
      .reduce<unknown>((value, key) => Reflect.get(value ?? {}, key), where.document.value);
    const port = Number(at(entry, "containerPort") ?? claim.hostPort);
    const isReplaced = published.some(
      ({ protocol, target }) =>
        protocol === claim.protocol && target.first <= port && port <= target.last,
    );
    const target = { first: port, last: port + claim.count - 1 };
    return isReplaced ? [] : { ...claim, published: rangeOf(claim), target, where };
  });
}
