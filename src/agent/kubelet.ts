import { readFileSync } from "node:fs";
import * as z from "zod";
import { zip } from "../core/collections";
import { at, isObject, type JsonObject, objectAt, objectsIn } from "../core/json";
import { fields, only } from "../core/pick-fields";
import { ALLOCATION_ANNOTATION } from "../core/pod/observed";
import { FILE_SOURCE, URL_SOURCE } from "../core/pod/origin";
import { portVariable } from "../core/ports/claim";
import { readText } from "../manifest/parse/text";
import type { HostPod } from "./stopping";

const TIMEOUT_MS = 10_000;

function ask(url: string, path: string, tokenFile: string | undefined): Promise<Response> {
  const token = tokenFile && readFileSync(tokenFile, "utf8").trim();
  if (token && !/^[ -~]+$/.test(token)) throw new Error(`${tokenFile} is not a token on one line`);
  return fetch(`${url.replace(/(\/pods)?\/*$/, "")}${path}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

/** From its file, or else from the kubelet, which tells only on its secure port. */
export async function readKubeletConfig(
  url: string,
  tokenFile: string | undefined,
  file: string | undefined,
): Promise<JsonObject> {
  if (file) {
    const [{ value } = {}] = (await import("../manifest/parse/documents")).parseDocuments(
      readText(readFileSync(file)),
      file,
    );
    if (isObject(value) && value.kind === "KubeletConfiguration") return value;
    throw new Error(`${file} is not a KubeletConfiguration`);
  }
  const response = await ask(url, "/configz", tokenFile);
  const answer: unknown = await response.json().catch(() => undefined);
  // The read-only port has no such path, and the manual says what is assumed then.
  if (!response.ok && response.status !== 404)
    throw new Error(`it answered ${response.status} to /configz, so pass --kubelet-config`);
  return objectAt(answer, "kubeletconfig");
}

/** Throws unless the answer is a kubelet's list: a wrong "no pods" would free their ports. */
export async function readKubelet(url: string, tokenFile: string | undefined): Promise<HostPod[]> {
  const response = await ask(url, "/pods", tokenFile);
  const list: unknown = await response.json().catch(() => undefined);
  if (!response.ok) throw new Error(`it answered ${response.status}`);
  // Go writes an empty list as null.
  const items =
    isObject(list) && list.kind === "PodList" && (list.items === null ? [] : list.items);
  if (!Array.isArray(items)) throw new Error("its answer is not a PodList");
  return items.map(toHostPod);
}

const container = fields("name image ports resources restartPolicy");
const state = fields("reason exitCode startedAt finishedAt");

const containerStatus = fields("name ready restartCount", {
  state: { waiting: state, running: state, terminated: state },
  lastState: { terminated: state },
});
/** Only what the ledger needs: environments and commands stay on the host. */
const KEPT = {
  metadata: fields("name namespace uid creationTimestamp labels", {
    annotations: fields(
      `kubernetes.io/config.source kubernetes.io/config.mirror portledger/ports ${ALLOCATION_ANNOTATION}`,
    ),
  }),
  spec: fields("hostNetwork terminationGracePeriodSeconds runtimeClassName resources overhead", {
    containers: container,
    initContainers: container,
  }),
  status: fields("phase reason message podIP startTime", {
    conditions: fields("type status reason"),
    containerStatuses: containerStatus,
    initContainerStatuses: containerStatus,
  }),
};

const hostPodSchema = z.object({
  metadata: z.looseObject({
    name: z.string(),
    uid: z.string(),
    annotations: z.looseObject({}).optional(),
  }),
  spec: z.looseObject({}),
  status: z.looseObject({}).optional(),
});

function toHostPod(pod: unknown): HostPod {
  const { data } = hostPodSchema.safeParse(only(pod, KEPT));
  if (!data) throw new Error("it lists a pod without a name, a uid or a spec");
  const { metadata, spec, status = {} } = data;
  const { name, annotations = {} } = metadata;
  const suffix = `-${at(pod, "spec", "nodeName")}`;
  const isStatic = [FILE_SOURCE, URL_SOURCE].includes(
    `${annotations["kubernetes.io/config.source"]}`,
  );
  const bare = isStatic && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
  const containers = zip(objectsIn(spec.containers), objectsIn(at(pod, "spec", "containers"))).map(
    ([kept, { env }]) => ({ ...kept, env: pickedNumbers(env) }),
  );
  return {
    metadata: { ...metadata, name: bare, annotations },
    spec: { ...spec, containers },
    status,
  };
}

/** The only variables that leave the host. A ledger that has lost its data needs them. */
function pickedNumbers(env: unknown): JsonObject[] | undefined {
  const own = objectsIn(env).filter(
    ({ name, value }) => `${name}`.startsWith(portVariable("")) && /^\d{1,5}$/.test(`${value}`),
  );
  return own.length > 0 ? own.map(({ name, value }) => ({ name, value })) : undefined;
}
