import { readFileSync } from "node:fs";
import { isObject, type JsonObject } from "../../core/json";
import type { HostPod } from "../../hosts/stopping";

const TIMEOUT_MS = 10_000;
const STATIC_SOURCES = ["file", "http"];
const KEPT_ANNOTATIONS = "kubernetes.io/config.source kubernetes.io/config.mirror portledger/ports";

/** Throws unless the answer is a kubelet's list: a wrong "no pods" would free their ports. */
export async function readKubelet(url: string, tokenFile: string | undefined): Promise<HostPod[]> {
  const token = tokenFile && readFileSync(tokenFile, "utf8").trim();
  if (token && !/^[ -~]+$/.test(token)) throw new Error(`${tokenFile} is not a token on one line`);
  const response = await fetch(`${url.replace(/(\/pods)?\/*$/, "")}/pods`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const list: unknown = await response.json().catch(() => undefined);
  if (!response.ok) throw new Error(`it answered ${response.status}`);
  // Go writes an empty list as null.
  const items =
    isObject(list) && list.kind === "PodList" && (list.items === null ? [] : list.items);
  if (!Array.isArray(items)) throw new Error("its answer is not a PodList");
  return items.map(toHostPod);
}

/** Only what the ledger needs: environments and commands stay on the host. */
function toHostPod(pod: unknown): HostPod {
  const { metadata, spec, status } = Object(pod);
  if (typeof metadata?.name !== "string" || typeof metadata.uid !== "string" || !isObject(spec))
    throw new Error("it lists a pod without a name, a uid or a spec");
  const annotations = pick(metadata.annotations, KEPT_ANNOTATIONS);
  const suffix = `-${spec.nodeName}`;
  const isStatic = STATIC_SOURCES.includes(`${annotations["kubernetes.io/config.source"]}`);
  const container = "name image ports resources restartPolicy";
  const containerStatus = "name ready restartCount";
  return {
    metadata: {
      ...pick(metadata, "namespace creationTimestamp labels"),
      name:
        isStatic && metadata.name.endsWith(suffix)
          ? metadata.name.slice(0, -suffix.length)
          : metadata.name,
      uid: metadata.uid,
      annotations,
    },
    spec: {
      ...pick(spec, "hostNetwork terminationGracePeriodSeconds resources overhead"),
      containers: each(spec.containers, (item) => pick(item, container)),
      initContainers: each(spec.initContainers, (item) => pick(item, container)),
    },
    status: {
      ...pick(status, "phase reason message podIP startTime"),
      conditions: each(status?.conditions, (item) => pick(item, "type status reason")),
      containerStatuses: each(status?.containerStatuses, (item) => ({
        ...pick(item, containerStatus),
        state: Object.fromEntries(
          Object.entries(Object(Object(item).state)).map(([kind, state]) => [
            kind,
            pick(state, "reason exitCode startedAt"),
          ]),
        ),
      })),
    },
  };
}

function pick(value: unknown, keys: string): JsonObject {
  if (!isObject(value)) return {};
  return Object.fromEntries(
    keys.split(" ").flatMap((key) => (key in value ? [[key, value[key]]] : [])),
  );
}

function each(list: unknown, change: (item: unknown) => JsonObject): JsonObject[] | undefined {
  return Array.isArray(list) ? list.map(change) : undefined;
}
