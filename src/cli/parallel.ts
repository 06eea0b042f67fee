/** At most `width` at a time. After a failure, or a `false`, nothing more is started. */
export async function inParallel<Item>(
  items: readonly Item[],
  width: number,
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  const queue = items.values();
  let going = true;
  const worker = async (): Promise<void> => {
    try {
      for (const item of queue) {
        if (!going) return;
        if ((await work(item)) === false) going = false;
      }
    } catch (error) {
      going = false;
      throw error;
    }
  };
  const workers = Array.from({ length: width }, worker);
  await Promise.allSettled(workers);
  await Promise.all(workers);
}
