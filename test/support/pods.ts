/** `80`, `53/UDP`, `10.0.0.1:80` or `[::1]:80`. */
export function port(text) {
  const [, hostIP, number, protocol] = /^(?:\[?(.*?)\]?:)?(\d+)(?:\/(\w+))?$/.exec(`${text}`);
  return { containerPort: Number(number), hostPort: Number(number), hostIP, protocol };
}

export function pod(name, ports = [], { metadata, spec, container, ...rest } = {}) {
  const containers = [{ name: "app", image: "app:1", ports: ports.map(port), ...container }];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, ...metadata },
    spec: { containers, ...spec },
    ...rest,
  };
}

export function list(...items) {
  return { apiVersion: "v1", kind: "List", items };
}

export function portClaim(name, ...ports) {
  return { kind: "PortClaim", metadata: { name }, spec: { ports } };
}

export function workload(kind, name, ports, spec = {}, podSpec = {}) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: pod(name, ports, { spec: podSpec }).spec };
  const apiVersion = kind.endsWith("Job") ? "batch/v1" : "apps/v1";
  return {
    apiVersion,
    kind,
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export function node(name, { labels, allocatable, ...spec } = {}) {
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels },
    spec,
    status: { allocatable },
  };
}

/** A Node whose kubelet has no agent. */
export function unwatched(labels) {
  return { metadata: { labels, annotations: { "portledger/unwatched": "true" } } };
}

export function running(manifest, nodeName) {
  return { ...manifest, spec: { ...manifest.spec, nodeName }, status: { phase: "Running" } };
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** A pod as its host reports it. */
export function seen({ name, uid }, ports = [], status = {}, annotations) {
  return pod(name, ports, {
    metadata: { uid, annotations },
    status: { phase: "Running", ...status },
  });
}

/** What an API server sends its webhook when `object` is created. */
export function review(object) {
  const request = {
    uid: crypto.randomUUID(),
    operation: "CREATE",
    resource: { resource: "pods" },
    object,
  };
  return { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request };
}

/** A pod from a manifest, as its kubelet lists it once it runs. */
export function asListed({ metadata, spec }) {
  const annotations = { ...metadata.annotations, "kubernetes.io/config.source": "http" };
  const ready = spec.containers[0].image === "bad" ? "False" : "True";
  const status = { phase: "Running", conditions: [{ type: "Ready", status: ready }] };
  return { metadata: { ...metadata, annotations }, spec, status };
}
