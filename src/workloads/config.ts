// A version is a template with a bundle. So a changed ConfigMap or Secret rolls out as a changed
// template does, and the version before it can be started again, or gone back to, as it was.

import { sourceOf } from "../core/config/bundle";
import { referencesIn } from "../core/config/references";
import type { ConfigName } from "../core/config/schema";
import { digest } from "../core/digest";
import type { Version } from "../core/fleet/schema";
import type { Stray } from "../core/fleet/summary";
import { hasSpec } from "../core/pod/uid";
import { abridge } from "../core/text";
import type { Progress, Resolved } from "./record";

export interface ConfigChange extends ConfigName {
  revision: number;
}

export function templateOf({ id, template = id }: Version): string {
  return template;
}

export function lacksBundle({ pod }: Version): boolean {
  return pod.config !== undefined && pod.config.id === undefined;
}

/** So many digits of a version's id tell which salt the others were made with. */
const SALT_DIGITS = 3;

export function tagOf(bundleId: string | undefined, salt: string): string {
  return digest(salt).slice(0, SALT_DIGITS) + digest(`${salt} ${bundleId}`);
}

/**
 * Whether a stray, whose name has `id`, runs this version. If the salt was lost with the data, the
 * same values now give another id, and only the uid is left to go by, as for a posted pod.
 */
export function runsVersion({ uid }: Stray, id: string | undefined, version: Version): boolean {
  if (id === undefined || id === version.id) return id === version.id;
  const hasOtherSalt = version.template && !version.id.startsWith(id.slice(0, SALT_DIGITS));
  return Boolean(hasOtherSalt && hasSpec(uid, version.pod.specDigest));
}

/** The version of a template that has these values. Without any, it keeps those that it has. */
export function withValues(
  version: Version,
  resolved: Resolved | undefined,
  versions: readonly Version[],
): Version {
  const { config = {}, tag = "" } = resolved ?? {};
  const template = templateOf(version);
  const alike = versions.filter((each) => templateOf(each) === template);
  if (config.id === undefined) return alike[0] && alike[0] === versions[0] ? alike[0] : version;
  const { id = (tag.slice(0, SALT_DIGITS) + digest(`${template} ${tag}`)).slice(0, 10) } =
    alike.find(({ pod }) => pod.config?.id === config.id) ?? {};
  return { ...version, id, template, pod: { ...version.pod, config } };
}

export function bundlesOf(resolved: Resolved | undefined): Record<string, string> {
  return resolved?.bundle ? { [`${resolved.config.id}`]: resolved.bundle } : {};
}

export function isAffected(
  { pod }: Version,
  { config }: Progress,
  changes: readonly ConfigChange[],
): boolean {
  if (!pod.config) return false;
  const used = new Set(referencesIn(pod.manifest).map(sourceOf));
  return changes.some(
    (change) =>
      change.namespace === pod.namespace &&
      used.has(sourceOf(change)) &&
      config?.revisions?.[sourceOf(change)] !== change.revision,
  );
}

/** For the history. */
export function causeOf({ config }: Progress, resolved: Resolved | undefined): string | undefined {
  const changed = Object.entries(resolved?.revisions ?? {}).flatMap(([source, revision]) =>
    config?.revisions?.[source] === revision ? [] : source.replace("/", " "),
  );
  return changed.length > 0 ? `${abridge(changed, 3)} changed` : undefined;
}

/** Its next round reads the values again. */
export function withStaleConfig(progress: Progress): Progress {
  return { ...progress, config: { ...progress.config, stale: (progress.config?.stale ?? 0) + 1 } };
}
