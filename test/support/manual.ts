// Follows a page of the manual, as a reader would who has a checkout.
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { CLI, folder, ROOT, shell } from "./processes";

export const textOf = (page) => readFileSync(join(ROOT, page), "utf8");

/** With `needs`, the blocks that are marked with it. Without, the plain ones and the programs. */
export function stepsOf(page, needs) {
  const fence = needs ? `console ${needs}` : "console|js";
  return [...textOf(page).matchAll(new RegExp(`^\`\`\`(${fence})\\n(.*?)^\`\`\``, "gms"))].flatMap(
    ([, kind, block]) => {
      if (kind === "js") {
        const printed = /console\.log.*\/\/ (.*)/.exec(block)?.[1] ?? "...";
        return {
          command: `node --input-type=module <<'END' && echo fine\n${block}END`,
          output: `${printed}\nfine`,
        };
      }
      return block
        .split(/^\$ /m)
        .slice(1)
        .map((step) => {
          const [, command, output] = /^((?:.*\\\n)*.*)\n([\s\S]*)$/.exec(step);
          return { command, output };
        });
    },
  );
}

export function checkout(env = {}, files = {}) {
  const cwd = folder(files);
  mkdirSync(join(cwd, "node_modules/.bin"), { recursive: true });
  symlinkSync(CLI, join(cwd, "node_modules/.bin/portledger"));
  for (const name of ["examples", "deploy", "dist", "package.json"])
    symlinkSync(join(ROOT, name), join(cwd, name));
  const PATH = [`${cwd}/node_modules/.bin`, env.PATH, process.env.PATH].filter(Boolean).join(":");
  return { cwd, env: { XDG_STATE_HOME: cwd, ...env, PATH } };
}

export async function follow(steps, options, url = "http://127.0.0.1:8787") {
  expect(steps).not.toEqual([]);
  const commands = steps.map(({ command }) =>
    command.replaceAll("http://127.0.0.1:8787", url).replaceAll("npx ", ""),
  );
  const { stdout } = await shell(`exec 2>&1\n${commands.join("\necho @@@\n")}`, options);
  const printed = stdout.split("@@@\n");
  for (const [index, { command, output }] of steps.entries()) {
    const parts = output
      .trim()
      .split(/\n?\.\.\.\n?/)
      .map((part) => part.replace(/[^\w\s]/g, "\\$&"));
    expect(printed[index]?.trim(), command).toMatch(new RegExp(`^${parts.join(".*")}$`, "s"));
  }
}
