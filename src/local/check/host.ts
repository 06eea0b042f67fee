import { basename, resolve } from "node:path";
import type { Listener } from "../../core/pod/holder";
import type { PodTemplate } from "../../core/pod/template";
import { meetsAny } from "../../core/ports/claim";
import type { Container } from "../../host/engine";
import type { Sources } from "../../host/files/sources";
import { isElsewhere, localListeners, readEngines } from "../../host/listeners";
import { asComposeNames, namespaceOf, podNameOf } from "../../manifest/compose/names";
import { UNIT_LABEL } from "../../manifest/quadlet/quadlet";

interface OnHost {
  /** A service that runs on its port already counts as the oldest, and so keeps it. */
  templates: PodTemplate[];
  /** All but those of the projects' own containers. */
  listeners: Listener[];
  warnings: string[];
}

export async function onThisHost(
  templates: readonly PodTemplate[],
  sources: Sources["sources"],
): Promise<OnHost> {
  const names = new Set(
    templates.flatMap(({ replication, namespace }) => (replication === "compose" ? namespace : [])),
  );
  const projects = sources.flatMap(({ folder, compose }) =>
    folder === undefined ? [] : { folder, ...compose },
  );
  const isOwn = ({ compose }: Container): boolean =>
    compose !== undefined &&
    projects.some(({ folder, forcedName }) => {
      // A file that is not a default one is checked under its own name, and run under its folder's.
      const named =
        names.has(namespaceOf(compose.project)) ||
        (!forcedName && asComposeNames(basename(resolve(folder))) === compose.project);
      return named && !isElsewhere(compose.folder, folder);
    });
  const { containers, warnings } = await readEngines();
  const units = new Set(templates.flatMap(({ labels }) => labels[UNIT_LABEL] ?? []));
  const ofQuadlets = containers.filter(({ unit }) => unit !== undefined && units.has(unit));
  // All containers of a Podman pod list its ports.
  const pods = new Set(ofQuadlets.flatMap(({ pod }) => pod ?? []));
  const own = containers.filter(
    (each) =>
      each.keepsPorts && (isOwn(each) || ofQuadlets.includes(each) || pods.has(each.pod ?? "")),
  );
  const runs = ({ name, namespace, demand, labels }: PodTemplate): boolean =>
    own.some(
      ({ compose, unit, ports }) =>
        (compose
          ? podNameOf(compose.service, new Set()) === name &&
            namespaceOf(compose.project) === namespace
          : unit !== undefined && unit === labels[UNIT_LABEL]) && meetsAny(ports, demand.claims),
    );
  const listeners = await localListeners(containers);
  return {
    templates: templates.map((each) => (runs(each) ? { ...each, createdAt: 0 } : each)),
    listeners: listeners.filter(({ container }) => !container || !own.includes(container)),
    warnings,
  };
}
