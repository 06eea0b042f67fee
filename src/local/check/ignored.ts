// What a walk through a repository leaves out: what git ignores, and other checkouts inside it.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { ifPossible } from "../../host/errors";
import { checkoutOf, upwardsFrom } from "../../host/git";

interface Scope {
  checkout?: string;
  /** The nearest first, each with the folder that its patterns start from. */
  rules: [string, Ignore][];
}

/** Reads git's files itself, since git refuses a checkout of another owner, as in many CI containers. */
export class Ignored {
  private readonly scopes = new Map<string, Scope>();
  private readonly tracked = new Map<string, Set<string>>();

  /** For what is in a folder that was not left out. */
  passesOver(written: string, isFolder: boolean): boolean {
    const path = resolve(written);
    const { checkout, rules } = this.scopeOf(dirname(path));
    if (!checkout) return false;
    if (isFolder && existsSync(join(path, ".git"))) return true;
    for (const [folder, patterns] of rules) {
      const inner = relative(folder, path).replaceAll(sep, "/") + (isFolder ? "/" : "");
      const { ignored, unignored } = patterns.test(inner);
      if (ignored) return !this.trackedIn(checkout).has(path);
      if (unignored) return false;
    }
    return false;
  }

  private scopeOf(folder: string): Scope {
    let scope = this.scopes.get(folder);
    if (scope) return scope;
    const isRoot = existsSync(join(folder, ".git"));
    const outer: Scope = isRoot
      ? { checkout: folder, rules: rulesIn(folder, excludesOf(folder)) }
      : folder === dirname(folder)
        ? { rules: [] }
        : this.scopeOf(dirname(folder));
    const own = outer.checkout ? rulesIn(folder, [join(folder, ".gitignore")]) : [];
    scope = { ...outer, rules: [...own, ...outer.rules] };
    this.scopes.set(folder, scope);
    return scope;
  }

  /** A file that was committed is not ignored, whatever the patterns say. With their folders. */
  private trackedIn(checkout: string): Set<string> {
    let paths = this.tracked.get(checkout);
    if (paths) return paths;
    const files = git(checkout, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard");
    paths = new Set(files.split("\0").flatMap((file) => upwardsFrom(join(checkout, file))));
    this.tracked.set(checkout, paths);
    return paths;
  }
}

function rulesIn(folder: string, files: readonly string[]): Scope["rules"] {
  const text = files.map((file) => ifPossible(() => readFileSync(file, "utf8")) ?? "").join("\n");
  return text.trim()
    ? [[folder, ignore({ ignorecase: false, allowRelativePaths: true }).add(text)]]
    : [];
}

function excludesOf(checkout: string): string[] {
  const own = git(checkout, "config", "--path", "core.excludesFile").trim();
  const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git/ignore");
  return [own || usual, join(checkoutOf(checkout)?.gitFolder ?? "", "info/exclude")];
}

/** A repository's own settings could have git run a program as its file monitor. */
function git(cwd: string, ...args: string[]): string {
  const options = { cwd, timeout: 10_000, maxBuffer: 2 ** 26, stdio: "pipe" } as const;
  return (
    ifPossible(() => `${execFileSync("git", ["-c", "core.fsmonitor=false", ...args], options)}`) ??
    ""
  );
}
