// Some dev servers do not read PORT, and have to be told by a flag.

import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { at } from "../../core/json";
import { upwardsFrom } from "../../host/git";
import { readState } from "../../host/state";

const VITE = /^vite( (dev|serve|preview))?( -|$)/;
const OTHERS = /^(astro (dev|preview)|ng serve|react-router dev)( |$)/;
const LAUNCHER = /^(npx|bunx|(npm|pnpm|yarn) (exec|dlx)( --)?) /;
const SCRIPT = /^(npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)(.*)/;

/** The command as it is, unless it starts such a server and names no port. */
export function withPortFlag(command: readonly string[], port: number): string[] {
  const [program = "", ...args] = command;
  const line = [basename(program), ...args].join(" ");
  const [, manager, name = "", rest] = SCRIPT.exec(line) ?? [];
  const script = manager && scriptOf(name);
  const started = (script ? `${script}${rest}` : line)
    .replace(LAUNCHER, "")
    .replace(/^(pnpm|yarn) /, "");
  // A flag would go to the last of several commands.
  const server =
    started
      .split("&&")
      .at(-1)
      ?.trim()
      .replace(/^(\w+=\S* )+/, "") ?? "";
  if (!(VITE.test(server) || OTHERS.test(server)) || /--port\b|[;&|]/.test(server))
    return [...command];
  const separator = manager === "npm" && !args.includes("--") ? ["--"] : [];
  return [
    ...command,
    ...separator,
    "--port",
    `${port}`,
    ...(VITE.test(server) ? ["--strictPort"] : []),
  ];
}

function scriptOf(name: string): string | undefined {
  const manifest = upwardsFrom(process.cwd())
    .map((folder) => join(folder, "package.json"))
    .find(existsSync);
  const script = manifest && at(readState(manifest), "scripts", name);
  return typeof script === "string" ? script : undefined;
}
