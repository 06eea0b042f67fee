import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { cli, folder, ROOT } from "./processes";

export const casesOf = (name) =>
  readFileSync(join(ROOT, `test/fixtures/${name}.jsonl`), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

export const compose = (port, more = "") =>
  `${more}services:\n  app:\n    image: app\n    ports: ["${port}:80"]\n`;

/** `files` may be a folder. No tool is on the PATH unless `env` puts it there. */
export const check = (files, args, { env, ...options } = {}) =>
  cli(["check", ...args.split(" ")], {
    cwd: typeof files === "string" ? files : folder(files),
    env: { PATH: "", ...env },
    ...options,
  });

export async function decide(files, args, options) {
  const { code, stdout, stderr } = await check(files, `-o json ${args}`, options);
  const { admitted, results = [], warnings = [] } = JSON.parse(stdout || "{}");
  const ports = results.flatMap(({ namespace, ports }) =>
    ports.map((each) => ({ namespace, ...each })),
  );
  return {
    ...{ code, stderr, admitted, results },
    claims: ports.map(({ namespace, hostPort }) => `${namespace} ${hostPort}`),
    sockets: ports.map((each) => `${each.protocol} ${each.hostIP} ${each.hostPort}`).sort(),
    warnings: [...warnings, ...results.flatMap((each) => each.warnings)],
  };
}

export async function expectCase({ files, args, env, claims, namespaces, exit, told }, PATH = "") {
  const read = await decide(files, args.join(" "), { env: { ...env, PATH } });
  if (exit !== undefined) expect(read.code, read.stderr).toBe(exit);
  if (claims) expect(read.sockets).toEqual(claims);
  if (namespaces) expect(read.results.map(({ namespace }) => namespace)).toEqual(namespaces);
  if (told) expect([read.stderr, ...read.warnings].join("")).toMatch(told === true ? /./ : told);
}

/** In YAML, with its `hostPort` on line 14. */
export const daemonSet = (name, port) => `apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ${name}
spec:
  selector: {matchLabels: {app: x}}
  template:
    metadata: {labels: {app: x}}
    spec:
      containers:
        - name: main
          image: app
          ports:
            - hostPort: ${port}
              containerPort: 80
`;
