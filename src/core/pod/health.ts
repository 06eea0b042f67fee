import { at, type JsonObject, objectsIn } from "../json";
import { fields } from "../pick-fields";

const state = fields("reason exitCode startedAt finishedAt");
const containerStatus = fields("name ready restartCount", {
  state: { waiting: state, running: state, terminated: state },
  lastState: { terminated: state },
});

/** Without their messages, which may have a piece of a log. */
export const CONTAINER_STATUSES = {
  containerStatuses: containerStatus,
  initContainerStatuses: containerStatus,
};

/** How a pod fares, by the status that its host gave it. */
export interface Health {
  ready: boolean;
  restarts: number;
  /** Why a container does not run, such as `CrashLoopBackOff`. */
  waiting?: string;
}

export function containersIn(status: JsonObject): JsonObject[] {
  return [status.initContainerStatuses, status.containerStatuses].flatMap(objectsIn);
}

/** A reporter that gives no Ready condition is taken at its phase. */
export function healthOf(status: JsonObject): Health {
  const condition = objectsIn(status.conditions).find(({ type }) => type === "Ready");
  const containers = containersIn(status);
  const reasons = containers
    .map(({ state }) => at(state, "waiting", "reason"))
    .filter((reason) => typeof reason === "string");
  return {
    ready:
      status.phase === "Running" &&
      !status.stoppedBy &&
      (!condition || condition.status === "True"),
    restarts: containers.reduce((sum, { restartCount }) => sum + (Number(restartCount) || 0), 0),
    waiting: (reasons.find(isTrouble) ?? reasons[0])?.slice(0, 64),
  };
}

/** Whether a reason to wait means that something has failed, and not just that it takes time. */
export function isTrouble(waiting: string | undefined): boolean {
  return /BackOff|Err|Invalid|Unservable/.test(waiting ?? "");
}
