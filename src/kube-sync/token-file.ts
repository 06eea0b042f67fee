// The library passes over a user's `tokenFile`, and would call the cluster as nobody.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { load } from "js-yaml";
import { at, objectsIn } from "../core/json";
import { ifPossible } from "../host/errors";

/** As for kubectl, the first file that has the user counts, and a path is relative to that file. */
export function tokenFileOf(
  user: string | undefined,
  kubeconfig: string | undefined,
): string | undefined {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const files = kubeconfig
    ? [kubeconfig]
    : listed.length > 0
      ? listed
      : [join(homedir(), ".kube/config")];
  for (const file of files) {
    const users = at(
      ifPossible(() => load(readFileSync(file, "utf8"))),
      "users",
    );
    const found = objectsIn(users).find(({ name }) => name === user);
    const path = at(found, "user", "tokenFile");
    if (found) return path && typeof path === "string" ? resolve(dirname(file), path) : undefined;
  }
  return undefined;
}
