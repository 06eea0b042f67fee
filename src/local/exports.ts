// After `eval "$(portledger env)"` a shell has one checkout's variables, and may then go to another.
// So one more variable says what was set and what it replaced, and each command first undoes that.

import { digest } from "../core/digest";
import { ifPossible } from "../host/errors";

const MARK = "PORTLEDGER_ENV";

/** By name: the start of its value's digest, and then the value that it had before, if any. */
type Exported = Record<string, [digest: string, before?: string]>;

const shortDigest = (value: string): string => digest(value).slice(0, 6);

export function exportMark(variables: Record<string, string>): Record<string, string> {
  const entries = Object.entries(variables).map(([name, value]) => [
    name,
    [shortDigest(value), process.env[name] ?? []].flat(),
  ]);
  const text = Buffer.from(JSON.stringify(Object.fromEntries(entries))).toString("base64url");
  return entries.length > 0 ? { ...variables, [MARK]: text } : {};
}

/** Returns the names that it has put back. A variable that the user has set since stays. */
export function undoExports(): string[] {
  const { env } = process;
  const exported = ifPossible(
    (): Exported => JSON.parse(Buffer.from(`${env[MARK]}`, "base64url").toString()),
  );
  if (!exported) return [];
  const undone = Object.entries(exported).filter(
    ([name, [set]]) => shortDigest(env[name] ?? "") === set,
  );
  for (const [name, [, before]] of undone) {
    if (before === undefined) delete env[name];
    else env[name] = before;
  }
  delete env[MARK];
  return [...undone.map(([name]) => name), MARK];
}
