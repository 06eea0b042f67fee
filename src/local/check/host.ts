import { basename, resolve } from "node:path";
import type { PodTemplate } from "../../core/pod/template";
import type { Container } from "../../host/engine";
import { UsageError } from "../../host/errors";
import type { Sources } from "../../host/files/sources";
import { isElsewhere, localListeners } from "../../host/listeners";
import { asComposeNames, namespaceOf } from "../../manifest/compose/names";

/** This machine's open ports, but for those of the projects' own containers. */
export async function listenersBeside(
  templates: readonly PodTemplate[],
  sources: Sources["sources"],
): ReturnType<typeof localListeners> {
  if (process.platform !== "linux")
    throw new UsageError("--host reads the sockets under /proc, and so needs Linux");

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
  return localListeners(isOwn);
}
