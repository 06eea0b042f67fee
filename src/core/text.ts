/** RFC 3339 in whole seconds, as Kubernetes writes it. */
export function timestamp(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, -5)}Z`;
}

/** A user's value, escaped and cut to fit in a message. */
export function quote(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The first few parts of a list, so that a message stays short whatever the input. */
export function abridge(parts: readonly string[], most: number, separator = ", "): string {
  const rest = parts.length > most ? [`and ${parts.length - most} more`] : [];
  return [...parts.slice(0, most), ...rest].join(separator);
}

/** By code unit, so that no locale changes who wins. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

export function byteLength(text: string): number {
  return /[\u0080-\uffff]/.test(text) ? new TextEncoder().encode(text).length : text.length;
}
