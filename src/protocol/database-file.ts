// The header of an SQLite file, as https://sqlite.org/fileformat.html has it.

export const HEADER_BYTES = 100;

const MAGIC = "SQLite format 3\0";
const [PAGE_SIZE_AT, PAGE_COUNT_AT] = [16, 28];

/** Undefined if a closed database of `size` bytes cannot begin like this. */
export function pagesIn(start: Uint8Array, size: number): number | undefined {
  if (
    start.length < HEADER_BYTES ||
    String.fromCharCode(...start.subarray(0, MAGIC.length)) !== MAGIC
  )
    return undefined;
  const header = new DataView(start.buffer, start.byteOffset);
  const pages = header.getUint32(PAGE_COUNT_AT);
  return pages * header.getUint16(PAGE_SIZE_AT) === size ? pages : undefined;
}
