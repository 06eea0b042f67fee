// A deleted node's ledger hands what must outlast it to others, and then erases its own storage.

import type { Ledger } from "../../core/ledger/state";
import { type Tombstone, tombstoneOf } from "../../core/ledger/tombstone";
import { TIMINGS } from "../../core/timings";
import type { StoredLedger } from "./stored-ledger";

export interface BurialWorld {
  now(): number;
  bury(tombstone: Tombstone): Promise<unknown>;
  isErased(): boolean;
  /** A caller may still ask again for an answer that is stored here. */
  owesAnswers(): boolean;
  erase(): Promise<void>;
  ringBy(time: number): void;
}

export class Burial {
  constructor(
    private readonly stored: StoredLedger,
    private readonly world: BurialWorld,
  ) {}

  note(ledger: Ledger): void {
    if (this.isDue(ledger)) this.world.ringBy(this.world.now());
  }

  /** For the alarm, after the other objects were told of the deletion. */
  async run(): Promise<void> {
    const { stored, world } = this;
    const { ledger } = stored;
    if (!this.isDue(ledger)) return;
    const isBuried = await world.bury(tombstoneOf(ledger)).then(
      () => true,
      () => false,
    );
    const isSettled = stored.ledger === ledger && stored.store.pending(1, []).length === 0;
    if (isBuried && isSettled && !world.owesAnswers()) await world.erase();
    else world.ringBy(world.now() + 4 * TIMINGS.retry);
  }

  private isDue({ node, revision }: Ledger): boolean {
    return !node && revision > 0 && !this.world.isErased();
  }
}
