// Which of a pod's imagePullSecrets go with which of its images, by a kubelet's rules.

import { type Bundle, entriesOf, mapContainers } from "../core/config/bundle";
import { containersOf, referencesOfLogins } from "../core/config/references";
import { textOfValue } from "../core/config/schema";
import { at, type JsonObject, jsonOrNothing, objectAt } from "../core/json";

export interface Login {
  username: string;
  password: string;
}

export interface Pull {
  image: string;
  always: boolean;
  /** To try in turn. */
  logins: Login[];
}

const DOCKER_HUB = "docker.io";

/** Only of the images that some login is for. The kubelet pulls the others. */
export function pullsOf(spec: JsonObject, bundle: Bundle): Pull[] {
  const known = referencesOfLogins(spec)
    .flatMap((reference) => entriesOf(reference, bundle))
    .flatMap(({ key, value }) => {
      const file = jsonOrNothing(textOfValue(value) ?? "");
      return Object.entries(key === ".dockercfg" ? objectAt(file) : objectAt(file, "auths"));
    })
    .map(([server, entry]) => ({ scope: scopeOf(server), login: loginOf(entry) }))
    .sort((a, b) => b.scope.length - a.scope.length);
  return containersOf(spec).flatMap(({ image: written, imagePullPolicy }) => {
    const image = `${written}`;
    const logins = known.filter(({ scope }) => covers(scope, image)).map(({ login }) => login);
    const isLatest = /:latest(@|$)/.test(image) || !/@|:[^/]*$/.test(image);
    const policy = imagePullPolicy || (isLatest ? "Always" : "IfNotPresent");
    return logins.length > 0 && policy !== "Never"
      ? { image, always: policy === "Always", logins }
      : [];
  });
}

/** The kubelet has no login, so it must take those images as they are. */
export function withPulledImages(
  { imagePullSecrets: _, ...spec }: JsonObject,
  pulls: readonly Pull[],
): JsonObject {
  return mapContainers(spec, (container) =>
    container.imagePullPolicy !== "Never" && pulls.some(({ image }) => image === container.image)
      ? { ...container, imagePullPolicy: "IfNotPresent" }
      : container,
  );
}

function loginOf(entry: unknown): Login {
  const auth = at(entry, "auth");
  const [name, ...rest] = auth
    ? Buffer.from(`${auth}`, "base64").toString().split(":")
    : [at(entry, "username"), at(entry, "password")];
  return { username: `${name ?? ""}`, password: rest.join(":") };
}

/** `https://index.docker.io/v1/` is `docker.io/`. */
function scopeOf(server: string): string {
  const [host = "", ...path] = server.replace(/^https?:\/\//, "").split("/");
  const registry = host === `index.${DOCKER_HUB}` ? DOCKER_HUB : host;
  return `${registry}/${path.join("/").replace(/^v[12](\/|$)/, "")}`;
}

/** A `*` stands for a part of one label of the host. */
function covers(scope: string, image: string): boolean {
  const hasHost = /^(localhost|[^/]*[.:][^/]*)\//.test(image);
  const full = hasHost
    ? image.replace(/^index\.(?=docker\.io\/)/, "")
    : `${DOCKER_HUB}/${image.includes("/") ? "" : "library/"}${image}`;
  const pattern = scope.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, "[^./:]*");
  return new RegExp(`^${pattern}`).test(full);
}
