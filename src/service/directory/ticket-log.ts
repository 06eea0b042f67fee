import { LIMITS } from "../../core/limits";
import { TIMINGS } from "../../core/timings";
import type { Clock } from "../../placement/fleet";
import type { Ticket, TicketAnswer, TicketOffer } from "../../protocol/kubernetes";

/**
 * Orders the picks of kube-sync's replicas, so that each counts those of the others. It is only in
 * memory: without it pods spread worse over a pool, and the guard still refuses a clash.
 */
export class TicketLog {
  private offers: { version: string; at: number; tickets: Ticket[]; bytes: number }[] = [];

  constructor(private readonly clock: Clock) {}

  offerTickets({ after, tickets }: TicketOffer): TicketAnswer {
    const at = this.clock.now();
    let bytes = 0;
    const lapsed = this.offers.findLastIndex((each) => {
      bytes += each.bytes;
      return each.at <= at - TIMINGS.pickTicket || bytes > LIMITS.shardPageBytes;
    });
    this.offers.splice(0, lapsed + 1);
    const missed = this.offers
      .slice(this.offers.findIndex(({ version }) => version === after) + 1)
      .flatMap((each) => each.tickets);
    if (missed.length === 0 && tickets.length > 0) {
      const version = this.clock.newUid();
      this.offers.push({ version, at, tickets, bytes: JSON.stringify(tickets).length });
    }
    return { kind: "TicketReceipt", version: this.offers.at(-1)?.version ?? "", missed };
  }
}
