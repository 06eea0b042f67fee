// A real registry that wants a login, with the lab's busybox in it.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { eventually, folder, start } from "../support/processes";

export const REGISTRY = "10.98.0.2:5000";
export const LOGIN = { username: "lab", password: "lab-password" };

export async function startRegistry(layerFile, repository) {
  const cwd = folder({
    users: "lab:$2b$04$6uycZ9kPmrgRJBi50bJ8fuQ8A0kVzitbfNi8lcgUn3/8CIkJss8mu\n",
    "config.yml": {
      version: "0.1",
      storage: { filesystem: { rootdirectory: folder() } },
      http: { addr: REGISTRY },
      auth: { htpasswd: { realm: "lab", path: "users" } },
    },
  });
  const program = join(process.env.LAB_HOME, "registry/usr/bin/docker-registry");
  start(program, ["serve", "config.yml"], { cwd });
  const base = `http://${REGISTRY}/v2/${repository}`;
  await eventually(async () => expect((await fetch(`${base}/tags/list`)).status).toBe(401));

  const Authorization = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
  const send = async (method, url, body, type) => {
    const headers = { Authorization, "Content-Type": type ?? "application/octet-stream" };
    const response = await fetch(url, { method, headers, body });
    expect(response.ok, await response.text()).toBe(true);
    return response.headers.get("Location");
  };
  const upload = async (kind, bytes) => {
    const digest = `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
    await send("PUT", `${await send("POST", `${base}/blobs/uploads/`)}&digest=${digest}`, bytes);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest, size: bytes.length };
  };
  const layer = await upload("layer.v1.tar", readFileSync(layerFile));
  const settings = {
    ...{ architecture: "amd64", os: "linux", config: { Env: ["PATH=/bin", "PRIVATE=yes"] } },
    rootfs: { type: "layers", diff_ids: [layer.digest] },
  };
  const config = await upload("config.v1+json", Buffer.from(JSON.stringify(settings)));
  const mediaType = "application/vnd.oci.image.manifest.v1+json";
  const manifest = JSON.stringify({ schemaVersion: 2, mediaType, config, layers: [layer] });
  await send("PUT", `${base}/manifests/latest`, manifest, mediaType);
  return `${REGISTRY}/${repository}`;
}
