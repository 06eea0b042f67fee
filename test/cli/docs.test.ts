import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkout, follow, stepsOf, textOf } from "../support/manual";
import { cli, ROOT, start, whenReady } from "../support/processes";

const pages = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

test.each(pages.filter((page) => stepsOf(page).length > 0))(
  "the commands of %s print what it shows",
  async (page) => {
    const options = checkout();
    // What `npm start` runs, without npm in between to swallow the signal that ends the test.
    const script = JSON.parse(textOf("package.json")).scripts.start.replace(/^.* && /, "");
    const { url, child } = await whenReady(start("sh", ["-c", `${script} --port 0`], options));
    await follow(stepsOf(page), options, url);
    // A node that an example left behind would be given real claims.
    const { stdout } = await cli(["get", "nodes", "-o", "json"], options);
    expect(JSON.parse(stdout).items).toEqual([]);
    child.kill();
  },
);

test.each(pages.filter((page) => stepsOf(page, "alone").length > 0))(
  "so do those of %s that need no service",
  (page) => follow(stepsOf(page, "alone"), checkout()),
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
