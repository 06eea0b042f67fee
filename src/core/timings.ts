const SECOND = 1000;
const MINUTE = 60 * SECOND;

/** Every period that the service keeps by itself, in milliseconds. */
export const TIMINGS = {
  /** Changes within it reach the fleet view as one summary. */
  publish: 2 * SECOND,
  publishWhenBusy: 4 * SECOND,
  /** Before an object tries again to reach another. */
  retry: 5 * SECOND,
  /** Between two turns at a node's timers and queue, for other nodes to have the thread. */
  turnPause: 100,
  /** How long a request waits for the queue ahead of it. */
  queueFirst: 5 * SECOND,
  silence: 90 * SECOND,
  /** When the first host is silent, all that were cut off with it have been unheard for this long. */
  overdue: 65 * SECOND,
  /** A timer that is found this long overdue shows that the service was away. */
  lateAlarm: 2 * SECOND,
  /** From the start of `serve` until it answers, and its hosts' agents have noticed. */
  startUp: 5 * SECOND,
  /** A reporter that was last heard this long ago is shown as stale. */
  stale: 2 * MINUTE,
  /** How far a reporter's clock may be off. */
  clockSkew: 5 * MINUTE,
  /** How far ahead a clock may be and still count as right. */
  clockJitter: 5 * SECOND,

  rejectionWindow: 10 * MINUTE,
  firstQuarantine: 1 * MINUTE,
  longestQuarantine: 60 * MINUTE,

  /** How long an isolate places on the summaries that it has, before it asks for changes. */
  view: 1 * SECOND,
  /** How long it goes by a node's failure before it asks again. */
  reached: 3 * SECOND,
  /** How long it goes by a node's answer, outside a cluster. */
  trusted: 5 * MINUTE,
  /** A pick that nobody has confirmed, since its caller has died. */
  assumption: 30 * SECOND,
  /** A pod that placement found no node for. */
  unplaced: 60 * MINUTE,
  /** Between the two fetches that a kubelet gets to take a pod. */
  secondOffer: 5 * SECOND,
  /** A kubelet that answers its agent has taken what it fetched this long ago, or never will. */
  slowKubelet: 2 * MINUTE,
  /** For a pod that has voided its kubelet's list. */
  firstWithholding: 2 * MINUTE,
  longestWithholding: 60 * MINUTE,
  /** From the last change of an `apply` that has more to come, until workloads hear of it anyway. */
  configChange: 3 * SECOND,
  /** Before a failed replica is replaced. */
  firstBackOff: 1 * SECOND,
  longestBackOff: 5 * MINUTE,
  /** A container that stays up this long is out of its crash loop. */
  crashLoop: 5 * MINUTE,
  /** How long it is a problem that load was shed. */
  shedding: 1 * MINUTE,
  /** A replica that lasts this long was no failure, and a back-off that old is forgotten. */
  provenAfter: 10 * MINUTE,
  /** A workload asks all its nodes this often, in case one of them has lost its data. */
  resync: 10 * MINUTE,
  /** How long replicas stay on a silent node, unless they state a toleration. */
  unreachable: 5 * MINUTE,
  /** A Kubernetes pod that has not been bound. */
  pending: 60 * MINUTE,
  /** An API server gives up on a write after 34 s. */
  webhookLease: 40 * SECOND,
  /** How long a pick is counted for a pod that has yet to be stored. */
  pickTicket: 15_000,
  /** How long the webhook waits to hear that a Kubernetes pod in its way has gone. */
  releaseWait: 1 * SECOND,
  /** The same for the extender, which holds up its whole scheduler meanwhile. */
  extenderReleaseWait: 200,
  /** In a cluster: after this long, an object that has yet to answer a call is pinged. */
  pingAfter: 1 * SECOND,
  /** It then has this long, which covers being handed to another instance. */
  pong: 5 * SECOND,
  /** The same for a call that its caller can do without. */
  optionalCall: 2 * SECOND,
  /** For a call that no request waits for, wherever it runs. */
  backgroundCall: 10 * SECOND,
  /** How long a directory shard's alarm waits for its work, before it lets the next one ring. */
  slowAlarm: 2 * SECOND,
  /** For a request's body to arrive. */
  body: 30 * SECOND,
  /** How long an isolate goes by its copy of the revoked tokens, and how long if it can get no other. */
  revocations: 4 * SECOND,
  revocationsAway: 1 * MINUTE,
  /** For a ticket to open its watch. */
  ticket: 30 * SECOND,
  /** For an agent to open a log, and for how long one is followed. */
  logOpening: 8 * SECOND,
  log: 4 * 60 * MINUTE,
  /** For a watcher to take what it was sent. */
  watchStall: 5 * SECOND,
  /** Clients open a watch afresh well before this, so an older one may be dead. */
  watchAge: 10 * MINUTE,
} as const;
