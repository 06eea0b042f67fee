// Quadlets, Swarm stacks and Agones, which only `check` reads.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { check, compose, decide } from "../support/check";
import { pod, workload } from "../support/pods";
import { folder } from "../support/processes";

const any = (...ports) => ports.map((port) => `TCP 0.0.0.0 ${port}`);

describe("a quadlet", () => {
  const container = (lines) => ({ "a-b.container": `[Container]\nImage=a\n${lines}` });
  test.each([
    [container("PublishPort = 1:80\n; PublishPort=2:80\nPublishPort=80"), any(1)],
    [container("PublishPort=1:80\nPublishPort=\nPublishPort=2:80"), any(2)],
    [container("PublishPort=[::1]:53:53/tcp,udp"), ["TCP ::1 53", "UDP ::1 53"]],
    [container('PodmanArgs=-e "A=-p 9:9" -p 1:1 \\\n# note\n --publish=2:2 -p3:3'), any(1, 2, 3)],
    [container("Network=host\nPublishPort=1:80\nExposeHostPort=81"), any(80, 81)],
    [container("PodmanArgs=--net host\nPublishPort=1:80"), any(80)],
    [container("ExposeHostPort=81\n[X-Notes]\nPublishPort=1:1"), []],
    [container("Pod=x.pod\nPublishPort=1:80"), []],
    [container('PublishPort=${P}:80\n[Service]\nEnvironment=A=1 "P=7"'), any(7)],
    [{ "a.pod": "[Pod]\r\nPublishPort=1:80\r\n", "a.container": "[Container]\nPod=a.pod" }, any(1)],
    [{ "a@.container": "[Container]\nPublishPort=8%i:80\n[Install]\nDefaultInstance=1" }, any(81)],
    [
      {
        ...container("PublishPort=1:1"),
        "container.d/10.conf": "[Container]\nPublishPort=2:2",
        "a-.container.d/10.conf": "[Container]\nPublishPort=3:3",
        "a-b.container.d/05.conf": "[Container]\nPublishPort=",
        "a-b.container.d/20.conf.off": "[Container]\nPublishPort=4:4",
      },
      any(3),
    ],
    [
      {
        "a.kube": "[Kube]\nYaml=play/a.json\nPublishPort=7:70",
        "play/a.json": workload("Deployment", "a", [80], { replicas: 3 }),
      },
      any(7, 80),
    ],
    [
      {
        "a.kube": "[Kube]\nYaml=%h/apps/a.yaml\nPublishPort=8081:80",
        "a.yaml":
          "kind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 8080}]}]}",
      },
      any(8081),
    ],
    [{ "Module.pod": "=head1 NAME\n\nModule", "a.json": pod("a", [80]) }, any(80)],
  ])("%j", async (files, sockets) => {
    expect(await decide(files, ".")).toMatchObject({ code: 0, sockets });
  });

  test("has an instance for each link to its template", async () => {
    const cwd = folder({ "a@.container": "[Container]\nPublishPort=8%i:80" });
    for (const name of ["a@1", "a@2"]) symlinkSync("a@.container", join(cwd, `${name}.container`));
    expect((await decide(cwd, ".")).sockets).toEqual(any(81, 82));
    expect((await check(cwd, ".")).stdout).toContain("all fit");
  });

  test.each([
    ["[Container]\nPublishport=1:1", "a.container:2: Publishport: is not a known key"],
    ["[Container]\n[Service]\nPublishPort=1:1", "a.container:3: PublishPort: has no effect here"],
    ["[Container]\nPublishPort=1:1 # web", 'a.container:2: PublishPort: "1 # web" is not a port'],
    ["[Container]\nPublishPort 1:1", "a.container:2: must be [Section] or Key=value"],
  ])("that Podman refuses is broken: %j", async (text, message) => {
    expect(await check({ "a.container": text }, ".")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  });
});

describe("a Swarm stack", () => {
  const stack = (...services) => ({
    services: Object.fromEntries(services.map((each, i) => [`s${i}`, { image: "a", ...each }])),
  });
  const meshed = (deploy) => ({ ports: ["80:80"], deploy });
  const onHost = (deploy) => ({ ports: [{ target: 80, published: 80, mode: "host" }], deploy });
  const on = (node) => ({ placement: { constraints: [`node.hostname == ${node}`] } });
  test.each([
    ["shares a port among replicas", stack(meshed({ replicas: 3 })), ".", 0],
    ["has that port on every node", stack(meshed(on("a")), meshed(on("b"))), ".", 1],
    ["keeps it from any task", stack(meshed(on("a")), onHost(on("b"))), ".", 1],
    ["has host ports where the tasks are", stack(onHost(on("a")), onHost(on("b"))), ".", 0],
    ["has one task to a node", stack(onHost({ ...on("a"), replicas: 2 })), ".", 1],
    ["spreads tasks", stack(onHost({ replicas: 3 })), "--nodes 3 .", 0],
    ["runs out of nodes", stack(onHost({ replicas: 3 })), "--nodes 2 .", 1],
  ])("%s", async (_, file, args, code) => {
    expect((await check({ "stack.yml": file }, args)).code).toBe(code);
  });

  test("is no compose.yaml that Compose would run, and nothing piped", async () => {
    const file = stack(meshed({ replicas: 3, update_config: {} }));
    const overlay = { ...file, networks: { a: { driver: "overlay" } } };
    const runs = [
      check({ "compose.yaml": file }, "."),
      check({}, "-", { input: JSON.stringify(overlay) }),
      check({ "compose.yaml": overlay }, "."),
      check({ "swarm/web.yml": stack(meshed({ replicas: 3 })) }, "."),
    ];
    expect((await Promise.all(runs)).map(({ code }) => code)).toEqual([1, 1, 0, 0]);
  });
});

describe("Agones", () => {
  const spec = (...ports) => ({
    ports,
    template: { spec: { containers: [{ name: "a", image: "a" }] } },
  });
  const of = (kind, spec) => ({
    "a.json": { apiVersion: "agones.dev/v1", kind, metadata: { name: "a" }, spec },
  });
  const fixed = { portPolicy: "Static", containerPort: 1, hostPort: 7777 };
  test.each([
    [fixed, ["UDP 0.0.0.0 7777"]],
    [{ ...fixed, protocol: "TCPUDP" }, ["TCP 0.0.0.0 7777", "UDP 0.0.0.0 7777"]],
    [{ ...fixed, portPolicy: "None" }, []],
    [{ containerPort: 1 }, []],
  ])("a port %j", async (port, sockets) => {
    expect(await decide(of("GameServer", spec(port)), "--strict .")).toMatchObject({
      code: 0,
      sockets,
    });
  });

  test("a Fleet with a static port needs a node for each server", async () => {
    const fleet = of("Fleet", { replicas: 3, template: { spec: spec(fixed) } });
    expect((await check(fleet, ".")).stdout).toContain("needs 3 nodes");
    expect((await check(fleet, "--nodes 2 .")).code).toBe(1);
  });
});

test("a network's host_binding_ipv4 is the address of its ports", async () => {
  const bound = (address) =>
    `${compose(80)}networks:\n  default:\n    driver_opts: {com.docker.network.bridge.host_binding_ipv4: "${address}"}`;
  const files = {
    "a/compose.yaml": bound("127.0.0.2"),
    "b/compose.yaml": bound("${IP:-127.0.0.3}"),
  };
  expect(await decide(files, ".")).toMatchObject({
    code: 0,
    sockets: ["TCP 127.0.0.2 80", "TCP 127.0.0.3 80"],
  });
});
