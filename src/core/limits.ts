const KiB = 1024;
const MiB = 1024 * KiB;

/** Every limit of the service. docs/api.md has the same table. */
export const LIMITS = {
  bodyBytes: 4 * MiB,
  reviewBytes: 8 * MiB,
  /** A body may hold one value for each so many bytes of its limit. */
  bytesPerValue: 6,
  nestingLevels: 100,
  podsPerRequest: 5_000,
  ticketsPerOffer: 100,
  claimsPerRequest: 100_000,
  expandedBytesPerRequest: 12 * MiB,
  conflictsPerAnswer: 20_000,
  /** Cloudflare's messages between objects end at 32 MiB. */
  answerBytes: 24 * MiB,
  /** See `core/budget.ts`. */
  workSteps: 12_000_000,
  /** A request may ask all shards of the fleet index at once. */
  workStepsPerShard: 1_500_000,
  callsPerPlacement: 3_000,
  nodesPerFilter: 20_000,

  // A pod, its demand and its status share one row, and Cloudflare's rows end at 2 MB.
  podBytes: 1 * MiB,
  rowBytes: 1_900_000,
  demandBytes: 384 * KiB,
  statusBytes: 256 * KiB,
  claimsPerPod: 1_024,
  leaseSeconds: 365 * 24 * 3600,

  /** The values of one ConfigMap or Secret. */
  configBytes: 1 * MiB,
  /** Those that one pod uses. Three versions of a workload are imported in one request. */
  bundleBytes: 1_500_000,
  expandedBundleBytes: 8 * MiB,
  configsPerPod: 64,
  referencesPerPod: 1_000,
  /** Pods that differ in their references. */
  bundlesPerRequest: 500,

  /** Three versions of a workload share one row. */
  workloadBytes: 400 * KiB,
  /** Beyond those three, older ones are kept within this. */
  historyBytes: 800 * KiB,
  replicasPerWorkload: 5_000,
  nodeBytes: 512 * KiB,
  reservationsPerNode: 1_024,
  podsPerNode: 20_000,
  claimsPerNode: 100_000,
  servedBytesPerNode: 8 * MiB,
  storedBytesPerNode: 64 * MiB,
  sourcesPerNode: 64,
  reportersPerNode: 8,
  watchesPerNode: 64,
  /** Sent to a watcher, and not yet taken by it. */
  watchBacklogBytes: 256 * KiB,
  logsPerNode: 16,
  /** Unless it is followed. */
  logBytes: 32 * MiB,
  logPieceBytes: 64 * KiB,
  listenersPerNode: 10_000,
  warningsPerReport: 50,
  allocatableBytes: 8 * KiB,
  releasesRemembered: 1_024,

  summaryHolders: 2_000,
  summaryRuns: 5_000,
  summaryStrays: 500,
  pendingPodsPerShard: 20_000,

  tokens: 50_000,

  pastPods: 10_000,
  pastPodBytes: 224 * MiB,
  finishedPods: 20_000,
  finishedPodBytes: 224 * MiB,
  events: 10_000,
  eventBytes: 32 * MiB,

  pageItems: 20_000,
  pageBytes: 8 * MiB,
  shardPageBytes: 1 * MiB,
  /** A page of pods asks their nodes. */
  pageNodes: 2_000,

  offlineBytes: 256 * MiB,
  offlinePods: 500_000,
  /** For Kustomize or Helm, and one unit. */
  renderedBytes: 64 * MiB,
  renderSeconds: 30,
} as const;
