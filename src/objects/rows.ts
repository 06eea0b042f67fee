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
