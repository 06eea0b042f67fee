// Prometheus' text format, for the service's metrics and those of kube-sync.

export const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

export function metricHeader(name: string, help: string): string {
  return `# HELP portledger_${name} ${help}\n# TYPE portledger_${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n`;
}

export function metricLine(name: string, labels: Record<string, string>, value: number): string {
  const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(text)}`);
  return `portledger_${name}${pairs.length > 0 ? `{${pairs}}` : ""} ${value}\n`;
}

export function gauge(name: string, help: string, value: number | undefined): string {
  return metricHeader(name, help) + (value === undefined ? "" : metricLine(name, {}, value));
}
