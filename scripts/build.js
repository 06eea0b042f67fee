// Bundles the dashboard, the Worker, the CLI and the library into dist/. With --package it starts
// from an empty folder, and adds the library's types.
import { execFileSync } from "node:child_process";
import { chmod, mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
const forPackage = process.argv.includes("--package");

async function bundle(options, suffix = "") {
  const shared = { bundle: true, format: "esm", target: "es2023", outdir: "dist", write: false };
  for (const { path, contents } of (await build({ ...shared, ...options })).outputFiles) {
    // By rename, so that a program that starts meanwhile never reads half a file.
    const draft = `${path}.${process.pid}`;
    await mkdir(dirname(path), { recursive: true });
    await writeFile(draft, contents);
    if (path.endsWith("cli.js")) await chmod(draft, 0o755);
    await rename(draft, path + suffix);
  }
}

async function buildWorker() {
  const entryPoints = {
    app: "src/dashboard/main.tsx",
    style: "src/dashboard/style.css",
    index: "src/dashboard/index.html",
  };
  // As .txt, which wrangler and esbuild both import as text.
  await bundle(
    { entryPoints, outdir: "dist/page", loader: { ".html": "copy" }, minify: true },
    ".txt",
  );
  await bundle({
    entryPoints: { worker: "src/index.ts" },
    conditions: ["workerd"],
    external: ["cloudflare:*"],
  });
}

async function buildTypes() {
  execFileSync(
    process.execPath,
    ["node_modules/typescript/bin/tsc", "-p", "tsconfig.package.json"],
    { stdio: "inherit" },
  );
  for (const name of await readdir("dist/types", { recursive: true })) {
    if (!name.endsWith(".d.ts")) continue;
    // Node's module resolution wants extensions.
    const path = join("dist/types", name);
    await writeFile(
      path,
      (await readFile(path, "utf8")).replace(/((?:from |import\()"\.[^"]*)"/g, '$1.js"'),
    );
  }
}

if (forPackage) await rm("dist", { recursive: true, force: true });
await Promise.all([
  buildWorker(),
  bundle({
    entryPoints: { cli: "src/cli.ts" },
    platform: "node",
    splitting: true,
    chunkNames: "chunk-[hash]",
    external: ["workerd"],
    // Bundled CommonJS packages still call `require` for Node's own modules.
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  }),
  bundle({
    entryPoints: { testing: "src/testing.ts" },
    platform: "node",
    // The client's errors must be the classes that `portledger/client` exports.
    plugins: [
      {
        name: "client",
        setup: (on) =>
          on.onResolve({ filter: /^\.\/client$/ }, () => ({ path: "./client.js", external: true })),
      },
    ],
  }),
  bundle({
    entryPoints: { client: "src/client.ts", core: "src/core.ts" },
    external: Object.keys(dependencies),
    minifyWhitespace: true,
  }),
]);
if (forPackage) await buildTypes();
