// What `serve` needs before workerd can start, each with an error that says what to do.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { ifPossible, UsageError } from "../host/errors";
import { complain } from "../host/terminal";
import { writeWhole } from "../host/write-whole";
import { adminTokenFault, SECRETS } from "../protocol/bindings";

const DESCRIPTORS_PER_NODE = 3;
const LEAST_DESCRIPTORS = 1024;
const AMPLE_DESCRIPTORS = 4096;

export function checkDescriptorLimit(): void {
  const limit = Number(execFileSync("/bin/sh", ["-c", "ulimit -n"], { encoding: "utf8" }));
  if (!(limit < AMPLE_DESCRIPTORS)) return;
  const nodes = Math.max(0, Math.floor((limit - 64) / DESCRIPTORS_PER_NODE));
  const message =
    `the limit on open file descriptors is ${limit}, enough for about ${nodes} active nodes; ` +
    "raise it with `ulimit -n 65536`, or LimitNOFILE=65536 under systemd";
  if (limit < LEAST_DESCRIPTORS)
    throw new UsageError(`${message} (${LEAST_DESCRIPTORS} is the least that serve accepts)`);
  complain("warning", message);
}

/** workerd dies without naming the file if it cannot open one of these. They hold only the alarms. */
export function checkAlarmFiles(objectsFolder: string): void {
  for (const name of readdirSync(objectsFolder)) {
    const file = resolve(objectsFolder, name, "metadata.sqlite");
    const content = ifPossible(() => readFileSync(file, "latin1"));
    if (content && !content.startsWith("SQLite format 3\0"))
      throw new UsageError(
        `${file} is damaged; remove it, start again, and call POST /v1/fleet/rebuild`,
      );
  }
}

/** Before anything is made. */
export function checkGivenTokens(): void {
  const [given, previous] = SECRETS.map((name) => process.env[name]?.trim());
  const fault = given && adminTokenFault(given);
  if (fault) throw new UsageError(`PORTLEDGER_ADMIN_TOKEN ${fault}`);
  if (previous && adminTokenFault(previous))
    complain(
      "warning",
      "PORTLEDGER_PREVIOUS_ADMIN_TOKEN is short enough to be guessed; remove it as soon as its role tokens are replaced",
    );
}

export interface AdminToken {
  value: string;
  file?: string;
}

/** From the environment, or else from the working directory, where it is made on first use. */
export function adminToken(): AdminToken {
  const given = process.env.PORTLEDGER_ADMIN_TOKEN?.trim();
  if (given) return { value: given };
  const file = resolve("admin-token");
  if (!existsSync(file)) writeWhole(file, `${randomBytes(32).toString("hex")}\n`, 0o600);
  chmodSync(file, 0o600);
  const value = readFileSync(file, "utf8").trim();
  if (!value) throw new UsageError(`${file} is empty; delete it to get a new token`);
  const fault = adminTokenFault(value);
  if (fault) throw new UsageError(`the token in ${file} ${fault}`);
  return { value, file };
}
