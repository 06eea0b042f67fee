import { readFileSync } from "node:fs";
import { get as getHttp, type IncomingMessage } from "node:http";
import { get as getHttps } from "node:https";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { zip } from "../core/collections";
import { at, isObject, type JsonObject, jsonOrNothing, objectAt, objectsIn } from "../core/json";
import { fields, only } from "../core/pick-fields";
import { CONTAINER_STATUSES } from "../core/pod/health";
import { ALLOCATION_ANNOTATION } from "../core/pod/observed";
import { FILE_SOURCE, URL_SOURCE } from "../core/pod/origin";
import { portVariable } from "../core/ports/claim";
import { codeOf } from "../host/errors";
import { readText } from "../manifest/parse/text";
import type { LogQuery } from "../protocol/agent";
import { FED_ANNOTATION } from "./out-folder";
import type { HostPod } from "./stopping";

export interface KubeletFlags {
  kubeletTokenFile?: string;
  kubeletConfig?: string;
  kubeletCa?: string;
  kubeletCert?: string;
  kubeletKey?: string;
}

const TIMEOUT_MS = 10_000;

export class Kubelet {
  constructor(
    readonly url: URL,
    private readonly flags: KubeletFlags,
  ) {}

  /** From its file, or else from the kubelet, which tells only on its secure port. */
  async config(): Promise<JsonObject> {
    const file = this.flags.kubeletConfig;
    if (file) {
      const [{ value } = {}] = (await import("../manifest/parse/documents")).parseDocuments(
        readText(readFileSync(file)),
        file,
      );
      if (isObject(value) && value.kind === "KubeletConfiguration") return value;
      throw new Error(`${file} is not a KubeletConfiguration`);
    }
    const response = await this.get("/configz");
    const answer = jsonOrNothing(await text(response));
    // The read-only port has no such path, and the manual says what is assumed then.
    if (response.statusCode !== 200 && response.statusCode !== 404)
      throw new Error(`it answered ${response.statusCode} to /configz, so pass --kubelet-config`);
    return objectAt(answer, "kubeletconfig");
  }

  async pods(): Promise<HostPod[]> {
    return (await this.list()).map(toHostPod);
  }

  async log(uid: string, query: LogQuery, signal: AbortSignal): Promise<IncomingMessage> {
    const pod = (await this.list()).find((each) => at(each, "metadata", "uid") === uid);
    if (!pod) throw new Error("its kubelet does not have the pod");
    const { container = defaultContainer(objectAt(pod)), ...options } = query;
    // Until it is started again, the run that has just ended is the only one that a kubelet keeps.
    if (hasEnded(objectAt(pod), container)) delete options.previous;
    const path = [at(pod, "metadata", "namespace"), at(pod, "metadata", "name"), container];
    const given = Object.entries(options).map(([key, value]): [string, string] => [
      key,
      `${value}`,
    ]);
    const response = await this.get(
      `/containerLogs/${path.map((part) => encodeURIComponent(`${part}`)).join("/")}?${new URLSearchParams(given)}`,
      signal,
    );
    if (response.statusCode === 200) return response;
    const why = (await text(response)).trim();
    const isReadOnly = /^(404 page not found|Debug endpoints are disabled)/.test(why);
    throw new Error(
      isReadOnly
        ? "a kubelet gives logs only on its secure port; give the agent that port and --kubelet-cert, as portledger join does"
        : why || `its kubelet answered ${response.statusCode}`,
    );
  }

  /** Throws unless the answer is a kubelet's list: a wrong "no pods" would free their ports. */
  private async list(): Promise<unknown[]> {
    const response = await this.get("/pods");
    const list = jsonOrNothing(await text(response));
    if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
    // Go writes an empty list as null.
    const items =
      isObject(list) && list.kind === "PodList" && (list.items === null ? [] : list.items);
    if (!Array.isArray(items)) throw new Error("its answer is not a PodList");
    return items;
  }

  /** The files are read each time, since they may be renewed. */
  private get(path: string, signal = AbortSignal.timeout(TIMEOUT_MS)): Promise<IncomingMessage> {
    const { kubeletTokenFile, kubeletCa, kubeletCert, kubeletKey } = this.flags;
    const [ca, cert, key, token] = [kubeletCa, kubeletCert, kubeletKey, kubeletTokenFile].map(
      (file) => file && readFileSync(file, "utf8").trim(),
    );
    if (token && !/^[ -~]+$/.test(token))
      throw new Error(`${kubeletTokenFile} is not a token on one line`);
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const url = `${this.url.href.replace(/(\/pods)?\/*$/, "")}${path}`;
    const send = this.url.protocol === "https:" ? getHttps : getHttp;
    return new Promise((resolve, reject) =>
      send(url, { headers, ca, cert, key, signal }, resolve).on("error", (cause) =>
        reject(
          new Error(
            signal.aborted ? "it gave no answer in time" : (codeOf(cause) ?? cause.message),
          ),
        ),
      ),
    );
  }
}

function hasEnded({ status }: JsonObject, container: unknown): boolean {
  return [at(status, "containerStatuses"), at(status, "initContainerStatuses")]
    .flatMap(objectsIn)
    .some(({ name, state }) => name === container && at(state, "terminated"));
}

/** As for kubectl, but an init container that holds the others up comes first. */
function defaultContainer({ metadata, spec, status }: JsonObject): unknown {
  const [main] = objectsIn(at(status, "containerStatuses"));
  const init = objectsIn(at(status, "initContainerStatuses")).find(({ ready }) => !ready);
  return (
    (at(main, "state", "waiting", "reason") === "PodInitializing" ? init?.name : undefined) ??
    at(metadata, "annotations", "kubectl.kubernetes.io/default-container") ??
    objectsIn(at(spec, "containers"))[0]?.name
  );
}

const SOURCE_ANNOTATION = "kubernetes.io/config.source";
const container = fields("name image ports resources restartPolicy");
/** Only what the ledger needs: environments and commands stay on the host. */
const KEPT = {
  metadata: fields("name namespace uid creationTimestamp labels", {
    annotations: fields(
      `${SOURCE_ANNOTATION} kubernetes.io/config.mirror portledger/ports ${ALLOCATION_ANNOTATION}`,
    ),
  }),
  spec: fields("hostNetwork terminationGracePeriodSeconds runtimeClassName resources overhead", {
    containers: container,
    initContainers: container,
  }),
  status: fields("phase reason message podIP startTime", {
    conditions: fields("type status reason"),
    ...CONTAINER_STATUSES,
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
  const isStatic = [FILE_SOURCE, URL_SOURCE].includes(`${annotations[SOURCE_ANNOTATION]}`);
  // It came from the service, as one from the kubelet's URL does.
  if (isStatic && at(pod, "metadata", "annotations", FED_ANNOTATION))
    annotations[SOURCE_ANNOTATION] = URL_SOURCE;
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
