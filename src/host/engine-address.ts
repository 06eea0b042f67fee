// Which engines the commands `docker` and `podman` would talk to.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { at } from "../core/json";
import { identityOf } from "./files/read";
import { readState } from "./state";

/** In Docker's own order: its flags, DOCKER_HOST, and then the context. */
export function dockerAddress(flags: { host?: string; context?: string } = {}): string {
  const { DOCKER_HOST, DOCKER_CONTEXT, DOCKER_CONFIG = join(homedir(), ".docker") } = process.env;
  const host = flags.host ?? DOCKER_HOST;
  const current = at(readState(join(DOCKER_CONFIG, "config.json")), "currentContext");
  const context = `${flags.context ?? (host ? "" : DOCKER_CONTEXT || current || "")}`;
  if (context === "" || context === "default") return host || "unix:///var/run/docker.sock";
  const folder = createHash("sha256").update(context).digest("hex");
  const stored = readState(join(DOCKER_CONFIG, "contexts", "meta", folder, "meta.json"));
  return `${at(stored, "Endpoints", "docker", "Host") ?? context}`;
}

/** Undefined for an engine on another machine. */
export function socketOf(url: string): string | undefined {
  return /^(?:unix:\/\/)?(\/.+)$/.exec(url)?.[1];
}

/** The engines that the environment names, or else those at the usual sockets. */
export function localSockets(): string[] {
  const { DOCKER_HOST, CONTAINER_HOST, XDG_RUNTIME_DIR = `${homedir()}/.docker/run` } = process.env;
  const named = [DOCKER_HOST, CONTAINER_HOST].flatMap((url) => url || []);
  if (named.length > 0) return named.flatMap((url) => socketOf(url) ?? []).map(identityOf);
  const usual = ["/var/run", XDG_RUNTIME_DIR].flatMap((folder) => [
    `${folder}/docker.sock`,
    `${folder}/podman/podman.sock`,
  ]);
  return [...usual, socketOf(dockerAddress()) ?? ""].filter(existsSync).map(identityOf);
}
