// Few names and few ports, so that most pods meet something.
import fc from "fast-check";
import { pod, portClaim, workload } from "./pods";

const ports = fc.subarray([80, "10.0.0.1:81", "[::]:81", 82, "80/UDP"], { maxLength: 2 });

const makers = fc.oneof(
  fc.tuple(ports, fc.nat(2)).map(
    ([own, cpu]) =>
      (name) =>
        pod(name, own, { container: { resources: { requests: { cpu } } } }),
  ),
  fc.tuple(ports, fc.integer({ min: 1, max: 3 })).map(
    ([own, replicas]) =>
      (name) =>
        workload("Deployment", name, own, { replicas }),
  ),
  fc
    .integer({ min: 1, max: 3 })
    .map((count) => (name) => portClaim(name, { name: "x", pool: "80-84", count })),
  fc.constant((name) => portClaim(name, { name: "x", hostPort: 81, count: 2 })),
  fc
    .tuple(fc.constantFrom("80:80", "82-83:82-83", "80-84:80"), fc.boolean())
    .map(([port, host]) => (name) => ({
      services: { [name]: { image: "a", ports: [port], network_mode: host ? "host" : undefined } },
    })),
  fc.constant((name) => ({
    version: "v1beta2",
    id: name,
    containers: [{ name: "a", image: "a", ports: [{ containerPort: 1, hostPort: 82 }] }],
  })),
);

export const manifests = fc
  .tuple(
    fc.shuffledSubarray(["a", "b", "c", "d"], { minLength: 1 }),
    fc.array(makers, { minLength: 4, maxLength: 4 }),
  )
  .map(([names, make]) => names.map((name, index) => make[index](name)));

export const settings = fc.record({
  spec: fc.record({ reservedPorts: fc.subarray([{ ports: "80" }, { ports: "83-84" }]) }),
  status: fc.constantFrom({}, { allocatable: { cpu: 2 } }, { allocatable: { pods: 3 } }),
});

/** What must not depend on the way in. */
export function verdicts({ results }) {
  return results.map(({ namespace, name, state, reasons, ports, conflicts }) => ({
    ...{ namespace, name, state, reasons, ports },
    holders: conflicts.map(({ holder, hostPort, freePort }) => [holder.name, hostPort, freePort]),
  }));
}
