// The host's listening sockets, from the tables under /proc, or from lsof where there are none.
import { createReadStream, existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { endianness } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { HostReport } from "../client";
import { codeOf, ifPossible, UsageError } from "./errors";
import { outputOf } from "./processes";

export type OpenSocket = NonNullable<HostReport["listeners"]>[number] & { pid?: number };
type Socket = OpenSocket & { inode: string };

const ROW =
  /^\s*\d+: ([\dA-F]{8}|[\dA-F]{32}):([\dA-F]{4}) [\dA-F]+:([\dA-F]{4}) ([\dA-F]{2})(?:\s+\S+){5}\s+(\d+)/;
const OPEN_STATE = { TCP: "0A", UDP: "07" };

/** Undefined for a socket that is connected or closing. Throws on a row that it cannot read. */
export function parseSocket(row: string, protocol: "TCP" | "UDP"): Socket | undefined {
  const [, address, port = "", remotePort, state, inode = ""] = ROW.exec(row) ?? [];
  if (!address)
    throw new Error(`cannot read the socket table's row ${JSON.stringify(row.slice(0, 80))}`);
  const hostPort = Number.parseInt(port, 16);
  if (state !== OPEN_STATE[protocol] || remotePort !== "0000" || hostPort === 0) return undefined;
  // The kernel prints each 32 bits as a number, in the machine's byte order.
  const bytes = Buffer.from(address, "hex");
  if (endianness() === "LE") bytes.swap32();
  const hostIP =
    bytes.length === 4 ? bytes.join(".") : bytes.toString("hex").replace(/(.{4})(?!$)/g, "$1:");
  return { protocol, hostIP, hostPort, inode };
}

/** It prints a field to a line, each after a letter. Without root it shows this user's sockets only. */
function askLsof(): OpenSocket[] {
  const printed = outputOf("lsof", "-nP", "-w", "-iTCP", "-iUDP", "-FpcftPnT");
  if (printed === undefined)
    throw new UsageError(
      "cannot see this machine's sockets: it has no /proc, and lsof is not installed",
    );
  return printed.split(/^(?=p)/m).flatMap((ofProcess) => {
    const [head = "", ...files] = ofProcess.split(/^(?=f)/m);
    const owner = { pid: Number(/^p(\d+)/.exec(head)?.[1]), process: /^c(.*)/m.exec(head)?.[1] };
    return files.flatMap((file) => {
      const [, address, port] = /^n\[?([^[\]>\n]+?)(?:%\w+)?\]?:(\d+)$/m.exec(file) ?? [];
      const protocol = /^PUDP$/m.test(file) ? "UDP" : "TCP";
      if (!address || (protocol === "TCP" && !/^TST=LISTEN$/m.test(file))) return [];
      const hostIP = address !== "*" ? address : /^tIPv6$/m.test(file) ? "::" : "0.0.0.0";
      return { protocol, hostIP, hostPort: Number(port), ...owner };
    });
  });
}

export class SocketTable {
  /** By inode. Finding a process reads every process's descriptors, so it is done once a socket. */
  private processes = new Map<string, Pick<OpenSocket, "pid" | "process"> | undefined>();

  constructor(private readonly proc = "/proc") {}

  /** With the processes of those that are `named`. */
  async listeners(named = (_: OpenSocket): boolean => true): Promise<OpenSocket[]> {
    if (!existsSync(join(this.proc, "net"))) return askLsof();
    const sockets = new Map<string, Socket>();
    for (const table of ["tcp", "tcp6", "udp", "udp6"]) {
      for await (const socket of this.read(table))
        sockets.set(`${socket.protocol} ${socket.hostIP} ${socket.hostPort}`, socket);
    }
    const known = this.processes;
    const inodes = [...sockets.values()].filter(named).map(({ inode }) => inode);
    this.processes = new Map(inodes.map((inode) => [inode, known.get(inode)]));
    this.findProcesses(new Set(inodes.filter((inode) => !known.has(inode))));
    return Array.from(sockets.values(), ({ inode, ...socket }) => ({
      ...socket,
      ...this.processes.get(inode),
    }));
  }

  /** Row by row: a busy host has hundreds of thousands of connections. */
  private async *read(table: string): AsyncGenerator<Socket> {
    const input = createReadStream(join(this.proc, "net", table));
    try {
      for await (const row of createInterface({ input })) {
        if (/^\s*(sl\s|$)/.test(row)) continue;
        const socket = parseSocket(row, table.startsWith("tcp") ? "TCP" : "UDP");
        if (socket) yield socket;
      }
    } catch (error) {
      const withoutIpv6 = table.endsWith("6") && codeOf(error) === "ENOENT";
      if (!withoutIpv6) throw error;
    } finally {
      input.destroy();
    }
  }

  private findProcesses(inodes: Set<string>): void {
    if (inodes.size === 0) return;
    for (const pid of readdirSync(this.proc).filter((name) => /^\d+$/.test(name))) {
      const folder = join(this.proc, pid);
      for (const fd of ifPossible(() => readdirSync(join(folder, "fd"))) ?? []) {
        const inode = ifPossible(() => readlinkSync(join(folder, "fd", fd)))?.match(
          /^socket:\[(\d+)/,
        )?.[1];
        if (!inode || !inodes.delete(inode)) continue;
        const process = ifPossible(() => readFileSync(join(folder, "comm"), "utf8").trim());
        this.processes.set(inode, { pid: Number(pid), process });
        if (inodes.size === 0) return;
      }
    }
  }
}
