import { type FileLine, StatusError } from "../../core/errors";

/**
 * UTF-8 or UTF-16, with any line endings, and with or without byte-order marks: files that were
 * joined with `cat` keep theirs. What is neither comes out as U+FFFD.
 */
export function decodeText(bytes: Uint8Array): string {
  const text = new TextDecoder(sniffEncoding(bytes), { fatal: false, ignoreBOM: true }).decode(
    bytes,
  );
  return text.replace(/\r\n?/g, "\n").replace(/^\uFEFF+/gm, "");
}

/** Refuses a file that is damaged, or in another encoding. */
export function readText(bytes: Uint8Array, file?: string): string {
  const text = decodeText(bytes);
  const doubt = text.indexOf("\uFFFD");
  const encoding = sniffEncoding(bytes);
  try {
    // The file may really have that character.
    if (doubt >= 0) new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes);
    return text;
  } catch {
    const at = { file, line: lineFinder(text)(doubt) };
    throw unreadable(at, `not valid ${encoding.toUpperCase()}; save it as UTF-8`);
  }
}

export function unreadable(at: FileLine, why: string): StatusError {
  const where = at.file ? `${at.file}:${at.line}` : `line ${at.line}`;
  return new StatusError("BadRequest", `${where}: ${why}`, [], at);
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
