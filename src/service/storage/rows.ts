/** A query's rows, read one by one, each with its size. */
export function* sized<Row extends Record<string, SqlStorageValue>, Item>(
  rows: SqlStorageCursor<Row>,
  read: (row: Row) => Item,
): Generator<[Item, number]> {
  for (const row of rows) {
    const bytes = Object.values(row).reduce<number>((sum, value) => sum + `${value}`.length, 0);
    yield [read(row), bytes];
  }
}

/** The rows of a query for one column of JSON. */
export function parseAll<Item>(rows: SqlStorageCursor<Record<string, SqlStorageValue>>): Item[] {
  return Array.from(rows.raw(), ([json]) => JSON.parse(`${json}`));
}
