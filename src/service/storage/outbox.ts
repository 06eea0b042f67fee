import { inGroups } from "../../placement/shards";

/** Messages for shards of the directory. Each is stored with the change that it tells of, and so is the alarm. */
export interface Outbox<Message> {
  pending(most: number, butForShards: readonly number[]): Message[];
  acknowledge(messages: readonly Message[]): void;
}

const MESSAGES_PER_TURN = 2_000;

/**
 * A message goes only once it has arrived, so a crash loses none: it only repeats one.
 * Returns whether more are waiting. If a shard has failed, it throws once the others have all theirs.
 */
export async function deliver<Message>(
  outbox: Outbox<Message>,
  shardOf: (message: Message) => number,
  send: (shard: number, messages: Message[]) => Promise<unknown>,
): Promise<boolean> {
  const failures = new Map<number, unknown>();
  for (;;) {
    const messages = outbox.pending(MESSAGES_PER_TURN, [...failures.keys()]);
    await inGroups(messages, shardOf, (shard, group) =>
      send(shard, group).then(
        () => outbox.acknowledge(group),
        (error) => void failures.set(shard, error),
      ),
    );
    const more = messages.length === MESSAGES_PER_TURN;
    if (failures.size === 0) return more;
    if (!more) throw [...failures.values()][0];
  }
}
