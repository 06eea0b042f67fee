import { inGroups } from "../../placement/shards";

/** Messages for shards of the directory. Each is stored with the change that it tells of, and so is the alarm. */
export interface Outbox<Message> {
  pending(most: number): Message[];
  acknowledge(messages: readonly Message[]): void;
}

const MESSAGES_PER_TURN = 2_000;

/**
 * A message goes only once it has arrived, so a crash loses none: it only repeats one.
 * Returns whether more are waiting, and throws if a shard has failed.
 */
export async function deliver<Message>(
  outbox: Outbox<Message>,
  shardOf: (message: Message) => number,
  send: (shard: number, messages: Message[]) => Promise<unknown>,
): Promise<boolean> {
  const messages = outbox.pending(MESSAGES_PER_TURN);
  await inGroups(messages, shardOf, async (shard, group) => {
    await send(shard, group);
    outbox.acknowledge(group);
  });
  return messages.length === MESSAGES_PER_TURN;
}
