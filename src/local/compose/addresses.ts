// Finds a moved port in the values of variables, and corrects it.

import { join } from "node:path";
import { own } from "../../core/json";
import { reasonOf } from "../../host/errors";
import { environment, readEnvFiles } from "../../host/files/compose";
import { isFile } from "../../host/files/read";
import { checkoutOf, upwardsFrom } from "../../host/git";
import { complain } from "../../host/terminal";

/** For each port, the one to use instead. */
export type PortMoves = Record<string, number>;

export interface Addresses {
  envFiles: string[];
  /** Those through which ports have moved. */
  variables: Record<string, string>;
  moves: PortMoves;
}

const LOCAL =
  /^(localhost|[\w.-]+\.localhost|127\.0\.0\.1|0\.0\.0\.0|\[?::1\]?|host\.(docker|containers)\.internal)$/i;
const AUTHORITY = /(?<![\w.-])([\w.-]+|\[::1\]):(\d{1,5})(?!\w|\.\d|@)/g;
/** A URL may leave out its scheme's usual port. */
const BARE_URL =
  /\b([a-z][a-z0-9]*)[\w+.-]{0,20}:\/\/(?:[^\s/@]{0,300}@)?([\w.-]+|\[::1\])(?=[/?#,\s]|$)/g;
const USUAL_PORTS: PortMoves = {
  http: 80,
  https: 443,
  postgres: 5432,
  postgresql: 5432,
  mysql: 3306,
  redis: 6379,
  mongodb: 27017,
  amqp: 5672,
};

export const isLocal = (host: string): boolean => LOCAL.test(host);

/** The values that name a port of `moves` on such a host, in their corrected form. */
export function readdress(
  values: ReadonlyMap<string, string>,
  isHost: (host: string) => boolean,
  moves: PortMoves,
): Map<string, string> {
  const movedOn = (host: string, port: unknown): number | undefined =>
    isHost(host) ? own(moves, `${port}`) : undefined;
  const corrected = Array.from(values, ([name, value]): [string, string] => {
    // As in DB_HOST and DB_PORT, or PGHOST and PGPORT.
    const host = name.endsWith("PORT") ? values.get(name.replace(/PORT$/, "HOST")) : undefined;
    const keyword = /\bhost=([\w.:-]+)/i.exec(value)?.[1] ?? "";
    const text = value
      .replace(AUTHORITY, (_, on, port) => `${on}:${movedOn(on, port) ?? port}`)
      .replace(BARE_URL, (all, scheme, on) =>
        [all, movedOn(on, own(USUAL_PORTS, scheme)) ?? []].flat().join(":"),
      )
      .replace(/\b(port=)(\d+)\b/i, (_, word, port) => word + (movedOn(keyword, port) ?? port));
    return [name, `${movedOn(host ?? "", value) ?? text}`];
  });
  return new Map(corrected.filter(([name, value]) => value !== values.get(name)));
}

/** Where a program that starts in `folder` may find a `.env`, the nearest last. */
export function envFilesAround(folder: string): string[] {
  const root = checkoutOf(folder)?.root ?? folder;
  return upwardsFrom(folder)
    .filter((each) => each.length >= root.length)
    .map((each) => join(each, ".env"))
    .reverse();
}

/**
 * The values of `.env` that are other for this checkout: built from a moved variable, or naming a
 * moved port. `others` are files that only the user's programs read.
 */
export function correctedValues(
  { envFiles, variables, moves }: Addresses,
  others: readonly string[] = [],
): Record<string, string> {
  if (Object.keys(moves).length === 0) return {};
  // Dev servers read `.env.local` over `.env`, and would take an exported value over both.
  const files = [...new Set([...envFiles, ...others])]
    .flatMap((file) => [file, `${file}.local`])
    .filter((file) => isFile(file) && (envFiles.includes(file) || isReadable(file)));
  const valuesWith = (set: Record<string, string>): Map<string, string> => {
    const outer = (name: string): string | undefined => own(set, name) ?? environment(name);
    const values = readEnvFiles(files, outer);
    return new Map(Array.from(values, ([name, value]) => [name, outer(name) ?? value]));
  };
  const [written, built] = [valuesWith({}), valuesWith(variables)];
  const all = new Map([...built, ...readdress(built, isLocal, moves)]);
  return Object.fromEntries(
    [...all].filter(([name, value]) => value !== written.get(name) && /^[A-Za-z_]\w*$/.test(name)),
  );
}

/** A file that is not Compose's may be in any syntax. */
function isReadable(file: string): boolean {
  try {
    // Any variable will do, since an earlier file may set it.
    readEnvFiles([file], () => "any");
    return true;
  } catch (error) {
    complain("warning", `${reasonOf(error)}; so no address in that file is corrected`);
    return false;
  }
}
