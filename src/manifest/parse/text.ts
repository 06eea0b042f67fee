import { StatusError } from "../../core/errors";

/** UTF-8 or UTF-16, with or without a byte-order mark, with any line endings. */
export function decodeText(bytes: Uint8Array, file?: string): string {
  const encoding = sniffEncoding(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true, ignoreBOM: false })
      .decode(bytes)
      .replace(/\r\n?/g, "\n");
  } catch {
    const readable = new TextDecoder(encoding).decode(bytes).split("\uFFFD", 1).join("");
    const line = readable.split("\n").length;
    const where = file ? `${file}:${line}` : `line ${line}`;
    throw new StatusError(
      "BadRequest",
      `${where}: not valid ${encoding.toUpperCase()}; save it as UTF-8`,
    );
  }
}

/** Without a mark, the first character is ASCII, and its zero byte shows the order (YAML 5.2). */
function sniffEncoding([first, second]: Uint8Array): string {
  if ((first === 0xfe && second === 0xff) || first === 0) return "utf-16be";
  if ((first === 0xff && second === 0xfe) || second === 0) return "utf-16le";
  return "utf-8";
}

/** Returns a function from an offset in `text` to its line, counted from 1. */
export function lineFinder(text: string): (offset: number) => number {
  const starts = [0];
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return (offset) => {
    let [low, high] = [0, starts.length];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if ((starts[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    return low + 1;
  };
}
