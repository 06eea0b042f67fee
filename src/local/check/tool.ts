// Runs the user's own kustomize, kubectl or helm, with no way out of the machine.

import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { delimiter, join, sep } from "node:path";
import { LIMITS } from "../../core/limits";
import { codeOf, reasonOf } from "../../host/errors";
import { isFile } from "../../host/files/read";

export type Run =
  | { output: string }
  /** `stopped` if the tool gave no verdict of its own. */
  | { failure: string; stopped?: boolean };

/** Nothing listens on port 0. It catches what a look at the files has missed. */
const NOWHERE = "http://127.0.0.1:0";

const SEALED = {
  ...{ HTTP_PROXY: NOWHERE, HTTPS_PROXY: NOWHERE, http_proxy: NOWHERE, https_proxy: NOWHERE },
  ...{ NO_PROXY: "", no_proxy: "", GIT_ALLOW_PROTOCOL: "none" },
  ...{ KUBECONFIG: devNull, KUBERC: "off", HELM_PLUGINS: "", HELM_NO_PLUGINS: "1" },
};

export function isInstalled(program: string): boolean {
  const name = process.platform === "win32" ? `${program}.exe` : program;
  return (process.env.PATH ?? "")
    .split(delimiter)
    .some((folder) => folder !== "" && isFile(join(folder, name)));
}

export function runTool([program = "", ...args]: readonly string[]): Promise<Run> {
  const [timeout, maxBuffer] = [1000 * LIMITS.renderSeconds, LIMITS.renderedBytes];
  const env = { ...process.env, ...SEALED };
  return new Promise((done) => {
    const options = { env, timeout, maxBuffer, killSignal: "SIGKILL" } as const;
    const child = execFile(program, args, options, (error, output, complaints) => {
      if (!error) return done({ output });
      if (typeof error.code === "number")
        return done({ failure: gistOf(complaints) || `${program} exited with ${error.code}` });
      const why =
        codeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER"
          ? `printed over ${maxBuffer / 2 ** 20} MiB`
          : error.killed
            ? `took over ${timeout / 1000} s`
            : `did not run: ${error.signal ?? reasonOf(error)}`;
      done({ failure: `${program} ${why}`, stopped: true });
    });
    child.stdin?.end();
  });
}

/** Both tools warn first, and put their error last. */
function gistOf(complaints: string): string {
  return complaints
    .slice(Math.max(0, complaints.search(/^error: /im)))
    .replace(/^error: |Use --debug flag.*/gi, "")
    .replaceAll(process.cwd() + sep, "")
    .replace(/\s+/g, " ")
    .trim();
}
