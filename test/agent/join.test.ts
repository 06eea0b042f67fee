import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { pod } from "../support/pods";
import { all, certificate, cli, eventually, folder, serve, TOKEN } from "../support/processes";

let service;
beforeAll(async () => {
  service = await serve();
});

const PLUGINS = ["portmap", "bridge", "host-local", "loopback"].map(
  (name) => `opt/cni/bin/${name}`,
);
const PROGRAMS = ["usr/bin/kubelet", "usr/bin/containerd", "usr/sbin/iptables", ...PLUGINS];

/** The end-to-end tests have real programs, and run the units' commands. */
function newMachine(files = {}, programs = PROGRAMS) {
  const root = folder({ ...files, ...Object.fromEntries(programs.map((path) => [path, ""])) });
  for (const path of programs) fs.chmodSync(join(root, path), 0o755);
  const read = (path) => fs.readFileSync(join(root, path), "utf8");
  return {
    root,
    read,
    run: (line) => cli([...line.split(" "), "--root", root], { env: { PATH: "" } }),
    token: () => /TOKEN=(\S+)/.exec(read("etc/portledger/agent.env"))[1],
    contents: () =>
      fs
        .readdirSync(root, { recursive: true })
        .sort()
        .map((path) => [path, fs.statSync(join(root, path)).isFile() && read(path)]),
  };
}

async function invite(flags = "", env = service.env) {
  const { stdout } = await cli(`invite ${flags}`.trim().split(" "), { env });
  expect(stdout).toMatch(/^portledger join [\w.-]+\n$/);
  return stdout.slice("portledger ".length).trim();
}

describe.runIf(process.platform === "linux")("joining", () => {
  test("sets a host up once, can be repeated, and is undone by leave", async () => {
    const [machine, line] = [newMachine(), await invite("--node vm-1 --label zone=a")];
    const blank = machine.contents();
    expect((await machine.run(`${line} --dry-run`)).stdout).toMatch(/would write .*kubelet\.yaml/);
    expect(machine.contents()).toEqual(blank);
    expect(await machine.run(line)).toMatchObject({ code: 0, stderr: "" });
    expect((await service.client.getNode("vm-1")).metadata.labels).toMatchObject({
      zone: "a",
      "kubernetes.io/os": "linux",
      "kubernetes.io/hostname": "vm-1",
    });
    const token = machine.token();
    for (const [path, text] of machine.contents())
      if (`${text}`.includes(token) || `${text}`.includes("PRIVATE KEY"))
        expect(fs.statSync(join(machine.root, path)).mode & 0o777, path).toBe(0o600);

    const joined = machine.contents();
    expect([(await machine.run(line)).code, machine.contents()]).toEqual([0, joined]);
    expect((await newMachine().run(line)).stderr).toMatch(/has been used/);
    expect((await machine.run(await invite("--node vm-2"))).stderr).toMatch(/leave first/);

    const env = { ...service.env, PORTLEDGER_TOKEN: token };
    const out = join(machine.root, "var/lib/portledger/pods");
    await service.client.admit("vm-1", pod("a"));
    await cli(["agent", "--once", "--node", "vm-1", "--out", out], { env });
    expect((await machine.run("leave --dry-run")).stdout).toContain("would stop pod default/a");
    expect([(await machine.run("leave")).code, machine.contents()]).toEqual([0, blank]);
    await expect(service.client.getNode("vm-1")).rejects.toThrow(/not found/);
    expect((await cli(["get", "pods", "--node", "vm-1"], { env })).stderr).toMatch(/revoked/);
    expect((await machine.run(line)).stderr).toMatch(/has been used/);
  });

  test("names all that is missing or in the way, and changes nothing", async () => {
    const line = await invite("--node vm-3");
    const unit = "etc/systemd/system/portledger-agent.service";
    for (const [machine, said] of [
      [newMachine({}, []), /runtime: apt .*\n.*kubelet.*\n.*portmap, bridge.*apt /],
      [newMachine({ "etc/containerd/config.toml": 'disabled_plugins = ["cri"]' }), /CRI plugin/],
      [newMachine({ [unit]: "mine" }), /portledger-agent.service is in the way/],
    ]) {
      const before = machine.contents();
      expect(await machine.run(line)).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(said),
      });
      expect(machine.contents()).toEqual(before);
    }
    expect((await newMachine().run(line.slice(0, -3))).stderr).toMatch(/not a whole invitation/);

    const machine = newMachine({
      "etc/cni/net.d/50-own.conflist": "{}",
      "etc/containerd/config.toml": "  SystemdCgroup = true",
    });
    const wrapped = `${line.slice(0, 80)} ${line.slice(80)}`;
    expect((await machine.run(wrapped)).stderr).toMatch(/50-own.conflist has no portmap/);
    expect(fs.readdirSync(join(machine.root, "etc/cni/net.d"))).toEqual(["50-own.conflist"]);
    expect(machine.read("etc/portledger/kubelet.yaml")).toContain("cgroupDriver: systemd");
    fs.writeFileSync(join(machine.root, unit), "edited");
    for (const again of [line, "leave"])
      expect((await machine.run(again)).stderr).toMatch(/has been edited/);
    expect(machine.read(unit)).toBe("edited");
  });

  test("takes a node that exists only by its name, and a host deletes no other", async () => {
    await service.client.putNode("taken", {});
    const [machine, line] = [newMachine(), await invite()];
    expect((await machine.run(`${line} --node taken`)).stderr).toMatch(/node taken exists/);
    await expect(service.client.leave("taken")).rejects.toThrow(/has not joined/);
    expect((await machine.run(`${line} --node free`)).code).toBe(0);
    const token = machine.token();
    expect([(await machine.run(await invite())).code, machine.token()]).toEqual([0, token]);
  });

  test("an invitation is for one host of many, expires, can be revoked, and is no token", async () => {
    const { client, url } = service;
    const [raced, brief, revoked] = await Promise.all(
      [60, 1, 60].map((ttlSeconds) => client.createInvitation({ ttlSeconds })),
    );
    const headers = { Authorization: `Bearer ${raced.token}` };
    expect((await fetch(`${url}/v1/nodes/a`, { headers })).status).toBe(401);
    const use = ({ token }, node = "late") => client.join({ invitation: token, node });
    const tries = await Promise.allSettled(["a", "b", "c", "d"].map((node) => use(raced, node)));
    expect(tries.filter(({ value }) => value)).toHaveLength(1);
    expect(await all(client.tokens())).toContainEqual(expect.objectContaining({ id: revoked.id }));
    await client.revokeToken(revoked.id);
    await expect(use(revoked)).rejects.toThrow(/used or revoked/);
    await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(brief.expiresAt)));
    await expect(use(brief)).rejects.toThrow(/expired/);
  });

  test("trusts the authority that the invitation pins, and no other", async () => {
    const own = await serve({ args: ["--tls-name", "ledger.test"] });
    const line = await invite("--node vm-1", { PORTLEDGER_URL: own.url, PORTLEDGER_TOKEN: TOKEN });
    const machine = newMachine();
    expect((await machine.run(line)).code).toBe(0);
    expect(machine.read("etc/portledger/ca.crt")).toBe(
      fs.readFileSync(join(own.data, "tls/ca.crt"), "utf8"),
    );
    own.child.kill();
    await own.exited;
    const other = certificate();
    await serve({ port: new URL(own.url).port, args: other.flags });
    const env = { PATH: "", NODE_EXTRA_CA_CERTS: other.cert };
    const { stderr } = await cli([...line.split(" "), "--root", newMachine().root], { env });
    expect(stderr).toMatch(/not the one that the invitation pins/);
  });
});
