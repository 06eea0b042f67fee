// What a host must have before it can join, and what its kubelet has to fit in with.

import { accessSync, constants, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { delimiter, join } from "node:path";
import ipaddr from "ipaddr.js";
import { ifPossible } from "../../host/errors";

export interface Machine {
  kubelet: string;
  runtime: { unit: string; socket: string };
  cgroupDriver: "systemd" | "cgroupfs";
  resolvConf?: string;
  /** For its pods. Absent if it has a network for them already. */
  subnet?: string;
}

const CNI_FOLDER = "/etc/cni/net.d";
export const OWN_NETWORK = `${CNI_FOLDER}/10-portledger.conflist`;

const PROGRAM_FOLDERS = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/opt/bin"];
const PLUGIN_FOLDERS = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];
const RUNTIMES = [
  { program: "containerd", unit: "containerd.service", socket: "/run/containerd/containerd.sock" },
  { program: "crio", unit: "crio.service", socket: "/var/run/crio/crio.sock" },
];
const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
/** The usual file names a resolver on loopback, which no pod can reach. */
const UPSTREAM_RESOLVERS = "/run/systemd/resolve/resolv.conf";

/** `missing` says how to get each thing that it lacks. All paths are as they are from inside `root`. */
export function inspect(root: string): {
  machine?: Machine;
  missing: string[];
  warnings: string[];
} {
  const read = (path: string): string =>
    ifPossible(() => readFileSync(join(root, path), "utf8")) ?? "";
  const onPath = (process.env.PATH ?? "").split(delimiter).filter((each) => each.startsWith("/"));
  const find = (name: string, folders = PROGRAM_FOLDERS): string | undefined =>
    folders.map((folder) => join(folder, name)).find((path) => isProgram(join(root, path))) ??
    onPath.map((folder) => join(folder, name)).find(isProgram);
  const [missing, warnings]: [string[], string[]] = [[], []];

  const runtime = RUNTIMES.find(({ program }) => find(program));
  const settings = runtime?.program === "containerd" ? read(CONTAINERD_CONFIG) : "";
  if (!runtime)
    missing.push("a container runtime: apt install containerd, or dnf install containerd");
  if (/^\s*disabled_plugins\s*=\s*\[[^\]]*\bcri["']/m.test(settings))
    missing.push(
      `containerd's CRI plugin: take "cri" out of disabled_plugins in ${CONTAINERD_CONFIG}, and restart containerd`,
    );

  const kubelet = find("kubelet");
  if (!kubelet)
    missing.push(
      "a kubelet, 1.30 or later: install the one program from https://kubernetes.io/releases/download/ as /usr/local/bin/kubelet",
    );

  const [network] = (ifPossible(() => readdirSync(join(root, CNI_FOLDER))) ?? [])
    .filter((name) => /\.(conf|conflist|json)$/.test(name))
    .map((name) => `${CNI_FOLDER}/${name}`)
    .sort();
  const hasOther = network !== undefined && network !== OWN_NETWORK;
  if (hasOther && !/"portMappings"\s*:\s*true/.test(read(network)))
    warnings.push(
      `${network} has no portmap plugin, so no hostPort is forwarded; add {"type": "portmap", "capabilities": {"portMappings": true}} to its plugins`,
    );
  const [, stated] = /^\s*bin_dirs?\s*=\s*\[?\s*["']([^"']+)/m.exec(settings) ?? [];
  const plugins = ["portmap", ...(hasOther ? [] : ["bridge", "host-local", "loopback"])];
  const lacking = plugins.filter((name) => !find(name, stated ? [stated] : PLUGIN_FOLDERS));
  if (lacking.length > 0)
    missing.push(
      `the CNI plugins ${lacking.join(", ")}${stated ? ` in ${stated}` : ""}: apt install containernetworking-plugins, or dnf install containernetworking-plugins`,
    );
  if (!find("iptables") && !find("nft"))
    warnings.push("portmap needs iptables, which was not found: apt install iptables");

  if (!runtime || !kubelet || missing.length > 0) return { missing, warnings };
  const bySystemd = runtime.program === "crio" || /^\s*SystemdCgroup\s*=\s*true/m.test(settings);
  const machine: Machine = {
    kubelet,
    runtime,
    cgroupDriver: bySystemd ? "systemd" : "cgroupfs",
    resolvConf: existsSync(join(root, UPSTREAM_RESOLVERS)) ? UPSTREAM_RESOLVERS : undefined,
    subnet: hasOther
      ? undefined
      : (/"subnet": "([\d./]+)"/.exec(read(OWN_NETWORK))?.[1] ?? freeSubnet()),
  };
  return { machine, missing, warnings };
}

function isProgram(path: string): boolean {
  const isFile = (): boolean => {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  };
  return ifPossible(isFile) === true;
}

/** Pods are reached by host ports alone, so every host may use the same one. */
function freeSubnet(): string {
  const used = Object.values(ifPossible(networkInterfaces) ?? {})
    .flat()
    .flatMap((each) => (each?.family === "IPv4" && each.cidr ? [ipaddr.parseCIDR(each.cidr)] : []));
  const choices = ["10.213.0.0/22", "172.29.212.0/22", "192.168.212.0/22"] as const;
  const isFree = (subnet: string): boolean => {
    const [first, bits] = ipaddr.parseCIDR(subnet);
    return !used.some(([address, own]) => first.match(address, Math.min(bits, own)));
  };
  return choices.find(isFree) ?? choices[0];
}
