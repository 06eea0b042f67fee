// Bundles the Worker and the CLI into dist/.
import { chmod, mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(await readFile("package.json", "utf8"));
const shared = { bundle: true, format: "esm", target: "es2023", outdir: "dist", write: false };

const builds = await Promise.all([
  build({
    ...shared,
    entryPoints: { worker: "src/index.ts" },
    conditions: ["workerd"],
    external: ["cloudflare:*"],
  }),
  build({
    ...shared,
    entryPoints: {
      cli: "src/cli/main.ts",
      workerd: "src/cli/serve/workerd.capnp",
      "workerd-tls": "src/cli/serve/workerd-tls.capnp",
    },
    loader: { ".capnp": "copy" },
    platform: "node",
    splitting: true,
    chunkNames: "chunk-[hash]",
    external: ["workerd", "@kubernetes/client-node"],
    define: { PORTLEDGER_VERSION: JSON.stringify(version) },
    // Bundled CommonJS packages still call `require` for Node's own modules.
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
  }),
]);

// By rename, so that a program that starts meanwhile never reads half a file.
for (const { path, contents } of builds.flatMap(({ outputFiles }) => outputFiles)) {
  const draft = `${path}.${process.pid}`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(draft, contents);
  if (path.endsWith("cli.js")) await chmod(draft, 0o755);
  await rename(draft, path);
}
