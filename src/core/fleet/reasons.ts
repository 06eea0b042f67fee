// The reasons of problems, the worst first. They are stable, so that programs can go by them.

export const SEVERITIES = {
  Unanswered: "critical",
  DiskFull: "critical",
  NodeLost: "critical",
  NodeDamaged: "critical",
  NodeBehind: "critical",
  NodeSilent: "critical",
  KubeletDown: "critical",
  KubernetesGuardBroken: "critical",
  PortHeldTwice: "critical",
  WorkloadUnavailable: "critical",
  WorkloadStuck: "warning",
  WorkloadFailing: "warning",
  WorkloadMatchesNoNode: "warning",
  CrashLoop: "warning",
  PodFailing: "warning",
  PodWaiting: "warning",
  PoolFull: "warning",
  NodeQuarantined: "warning",
  ReporterStale: "warning",
  HostWarning: "warning",
  LoadShed: "warning",
  Unchecked: "warning",
} as const;

export type ProblemReason = keyof typeof SEVERITIES;
export const REASONS = Object.keys(SEVERITIES) as ProblemReason[];

export function nameOfObject({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}
