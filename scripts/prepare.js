// For a global install from a git URL, which is what pre-commit makes, npm builds its clone without
// installing what the build needs.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

if (process.env.npm_config_global === "true" && !existsSync("node_modules/esbuild")) {
  // npm would report success, and leave a link to the clone that it has removed.
  if (process.env.npm_config_install_links !== "true")
    throw new Error("to install portledger globally from a git URL, add --install-links");
  execSync("npm ci --global=false --include=dev --ignore-scripts", { stdio: "inherit" });
}
