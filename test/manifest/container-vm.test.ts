import { expect, test } from "vitest";
import { read } from "../support/read";

const ports = [{ containerPort: 80 }, { containerPort: 53, hostPort: 5353, protocol: "udp" }];
const containers = [{ name: "web", image: "web", ports }];

test("a manifest becomes a whole Pod", () => {
  const { manifest, templates } = read(`
version: V1BETA2
id: Shop
restartPolicy: {onFailure: {}}
dnsPolicy: Default
containers:
  - name: web
    image: web
    entrypoint: [/bin/web]
    command: [--workers, 4]
    workingDir: /srv
    cpu: 250
    memory: 1048576
    privileged: true
    imagePullPolicy: PullIfNotPresent
    env: [{key: OLD, value: 1}, {key: ignored, name: NEW, value: x}]
    ports: [{name: a-name-too-long-for-a-pod, containerPort: 80, hostPort: 8080}]
    livenessProbe: {type: http, httpGet: {path: /, port: a-name-too-long-for-a-pod}}
    volumeMounts: [{name: logs, path: /logs, readOnly: true}, {name: tmp, mountPath: /tmp}]
volumes:
  - {name: logs, source: {hostDir: {path: /var/log}, emptyDir: null}}
  - {name: tmp}`);
  expect(templates[0].name).toBe("shop");
  expect(manifest.spec).toEqual({
    restartPolicy: "OnFailure",
    dnsPolicy: "Default",
    containers: [
      {
        name: "web",
        image: "web",
        command: ["/bin/web"],
        args: ["--workers", "4"],
        workingDir: "/srv",
        resources: { limits: { cpu: "250m", memory: "1048576" } },
        securityContext: { privileged: true },
        imagePullPolicy: "IfNotPresent",
        env: [
          { name: "OLD", value: "1" },
          { name: "NEW", value: "x" },
        ],
        ports: [{ containerPort: 80, hostPort: 8080 }],
        livenessProbe: { httpGet: { path: "/", port: 80 } },
        volumeMounts: [
          { name: "logs", mountPath: "/logs", readOnly: true },
          { name: "tmp", mountPath: "/tmp" },
        ],
      },
    ],
    volumes: [
      { name: "logs", hostPath: { path: "/var/log" } },
      { name: "tmp", emptyDir: {} },
    ],
  });
});

test("with an id, an absent hostPort is no claim", () => {
  expect(read({ version: "v1beta1", id: "x", containers })).toMatchObject({
    claims: ["5353/UDP"],
    warnings: [],
  });
});

test("without one it is the containerPort, with a warning, and the first container names the pod", () => {
  expect(read({ version: "v1beta1", containers })).toMatchObject({
    claims: ["80/TCP", "5353/UDP"],
    templates: [{ name: "web" }],
    warnings: [expect.stringContaining("absent hostPort means containerPort")],
  });
});

test("the wrappers of 2015 are read, never in the agent's dialect", () => {
  const desiredState = { manifest: { version: "v1beta1", containers } };
  const head = { apiVersion: "v1beta1", id: "frontEnd" };
  expect(read({ ...head, kind: "Pod", desiredState })).toMatchObject({
    claims: ["5353/UDP"],
    templates: [{ name: "frontend" }],
  });
  const controller = {
    ...head,
    kind: "ReplicationController",
    desiredState: { replicas: 3, podTemplate: { desiredState } },
  };
  expect(read(controller)).toMatchObject({ claims: ["5353/UDP"], templates: [{ replicas: 3 }] });
});

test.each([
  [{ version: "v1" }, "version: must be v1beta1 or v1beta2"],
  [
    { containers: [{ name: "a", image: "a", ports: [{ containerPort: 80, hostPort: 0 }] }] },
    "containers[0].ports[0].hostPort",
  ],
  [
    { containers: [{ name: "a", image: "a", ports: [{ containerPort: 80, hostport: 1 }] }] },
    "did you mean hostPort",
  ],
  [
    { containers: [{ name: "a", image: "a", volumeMounts: [{ name: "x", path: "/" }] }] },
    "containers[0].volumeMounts[0].name",
  ],
  [
    { containers: [...containers, { ...containers[0], name: "twin" }] },
    "containers[1].ports[0].hostPort: repeats",
  ],
])("%j is refused", (fields, message) => {
  expect(() => read({ version: "v1beta1", containers, ...fields })).toThrow(message);
});
