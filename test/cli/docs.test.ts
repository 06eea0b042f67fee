// Runs the `console` blocks of the manual in order, against one service, as a reader would.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI, folder, ROOT, shell, start, whenReady } from "../support/processes";

const pages = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const textOf = (page) => readFileSync(join(ROOT, page), "utf8");

function stepsOf(page) {
  const blocks = Array.from(
    textOf(page).matchAll(/^```console\n(.*?)^```/gms),
    (match) => match[1],
  );
  return blocks
    .flatMap((block) => block.split(/^\$ /m).slice(1))
    .map((step) => {
      const [, command, output] = /^((?:.*\\\n)*.*)\n([\s\S]*)$/.exec(step);
      return { command, output };
    });
}

test.each(pages.filter((page) => stepsOf(page).length > 0))(
  "the commands of %s print what it shows",
  async (page) => {
    const cwd = folder();
    mkdirSync(join(cwd, "node_modules/.bin"), { recursive: true });
    symlinkSync(CLI, join(cwd, "node_modules/.bin/portledger"));
    for (const name of ["examples", "scripts", "dist", "package.json"])
      symlinkSync(join(ROOT, name), join(cwd, name));
    const options = {
      cwd,
      env: { XDG_STATE_HOME: cwd, PATH: `${cwd}/node_modules/.bin:${process.env.PATH}` },
    };
    // What `npm start` runs, without npm in between to swallow the signal that ends the test.
    const script = JSON.parse(textOf("package.json")).scripts.start.replace(/^.* && /, "");
    const { url } = await whenReady(start("sh", ["-c", `${script} --port 0`], options));

    const steps = stepsOf(page);
    const commands = steps.map(({ command }) =>
      command.replaceAll("http://127.0.0.1:8787", url).replace("npx ", ""),
    );
    const { stdout } = await shell(`exec 2>&1\n${commands.join("\necho @@@\n")}`, options);
    for (const [index, printed] of stdout.split("@@@\n").entries()) {
      const parts = steps[index].output
        .trim()
        .split("...")
        .map((part) => part.replace(/[^\w\s]/g, "\\$&"));
      expect(printed.trim(), steps[index].command).toMatch(
        new RegExp(`^${parts.join(".*")}$`, "s"),
      );
    }
  },
);

test.each(pages)("the links of %s lead somewhere", (page) => {
  for (const [, path, anchor] of textOf(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)) {
    const headings = textOf(path ? join(page, "..", path) : page).match(/^#+ .*/gm) ?? [];
    const anchors = headings.map((heading) =>
      heading
        .toLowerCase()
        .replace(/^#+ |[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
    if (anchor) expect(anchors, `${path}#${anchor}`).toContain(anchor);
  }
});
