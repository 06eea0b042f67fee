import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { defineConfig } from "vitest/config";

Object.assign(process.env, {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
});

const patience = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    projects: [
      {
        plugins: [
          cloudflareTest({
            wrangler: { configPath: "./wrangler.toml" },
            miniflare: { cf: false, bindings: { PORTLEDGER_ADMIN_TOKEN: "test-token" } },
          }),
        ],
        test: {
          name: "workerd",
          include: ["test/{core,manifest,api}/**/*.test.ts"],
          setupFiles: ["test/support/cloudflare-limits.ts"],
          ...patience,
        },
      },
      { test: { name: "node", include: ["test/{cli,simulation}/**/*.test.ts"], ...patience } },
    ],
  },
});
