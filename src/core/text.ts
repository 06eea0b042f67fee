/** RFC 3339 in whole seconds, as Kubernetes writes it. */
export function timestamp(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, -5)}Z`;
}

/** A user's value, escaped and cut to fit in a message. */
export function quote(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

/** Users' text must not move the cursor, recolour the screen or forge a line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The same for a log, which keeps its lines and tabs, and loses its colours. */
export function printableLines(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is taken out
  return text.replace(/\x1b\[[\d;]{0,40}m|\r(?=\n)/g, "").replace(/[^\t\n]+/g, printable);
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
