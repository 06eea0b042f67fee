// What someone has typed into a search box.
import { claimsOfSearch, meetsAny, type PortSearch, parseRange } from "../core/ports/claim";
import type { Claim, Protocol } from "../core/values";

export interface Search {
  /** In lower case. */
  text: string;
  /** Set if it reads as ports: `8080`, `:8080`, `10.0.0.1:53/udp` or `8080-8090`. */
  ports?: PortSearch;
}

export function parseSearch(typed: string): Search {
  const text = typed.trim().toLowerCase();
  const [, numbers = "", protocol] = /^(?:\S*:)?([\d\s-]+)(?:\/(tcp|udp|sctp))?$/.exec(text) ?? [];
  const range = parseRange(numbers);
  return {
    text,
    ports: range && {
      port: range.first,
      lastPort: range.last,
      protocol: protocol?.toUpperCase() as Protocol | undefined,
    },
  };
}

export function matches(
  { text, ports }: Search,
  words: readonly (string | undefined)[],
  claims: readonly Claim[] = [],
): boolean {
  return ports
    ? meetsAny(claims, claimsOfSearch(ports))
    : words.some((word) => word?.toLowerCase().includes(text));
}

/** Node 2 comes before node 10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
