import { availableParallelism } from "node:os";
import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { build } from "esbuild";
import { defineConfig } from "vitest/config";

Object.assign(process.env, {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
});

const LIBRARIES = ["@hono/zod-openapi", "hono", "jose", "zod"];
const patience = { testTimeout: 60_000, hookTimeout: 60_000 };

// Long runs are named *.slow.test.ts. `npm run test:slow` runs them, and only them.
const slow = process.env.SLOW === "1";
const filesIn = (folders, ...others) => ({
  include: [`test/${folders}/*${slow ? ".slow" : ""}.test.ts`],
  exclude: slow ? others : ["**/*.slow.test.ts", ...others],
});

const WORKER = "test/support/worker.ts";

/** As one module, since each test file would fetch its hundreds of modules anew. */
const bundledWorker = {
  name: "bundled-worker",
  async load(id) {
    if (!id.endsWith(WORKER)) return undefined;
    const { outputFiles } = await build({
      ...{ entryPoints: [id], bundle: true, format: "esm", target: "es2023", write: false },
      ...{ conditions: ["workerd"], external: ["cloudflare:*", ...LIBRARIES] },
      ...{ outfile: id.replace(/ts$/, "js"), sourcemap: "external" },
    });
    const [map, code] = outputFiles.map(({ text }) => text);
    return { code, map };
  },
};

export default defineConfig({
  test: {
    // Many tests wait on other processes, so more run at once than there are cores.
    maxWorkers: availableParallelism() + 2,
    projects: [
      {
        plugins: [
          bundledWorker,
          cloudflareTest({
            main: WORKER,
            wrangler: { configPath: "./wrangler.toml" },
            miniflare: {
              cf: false,
              bindings: { PORTLEDGER_ADMIN_TOKEN: "test-token-of-ample-length" },
            },
          }),
        ],
        test: {
          name: "workerd",
          ...filesIn("{manifest,service}"),
          // Bundled once, for the same reason.
          deps: { optimizer: { ssr: { enabled: true, include: LIBRARIES } } },
          setupFiles: ["test/support/pool.ts", "test/support/cloudflare-limits.ts"],
          ...patience,
        },
      },
      {
        test: {
          name: "node",
          ...filesIn("*", "test/{manifest,service,e2e}/**"),
          ...patience,
        },
      },
    ],
  },
});
