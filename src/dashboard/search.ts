// What someone has typed into a search box.
import {
  claimsOfSearch,
  meetsAny,
  type PortSearch,
  parseRange,
  shareAddress,
} from "../core/ports/claim";
import type { Claim, Protocol } from "../core/values";

export interface Search {
  /** In lower case. */
  text: string;
  /** Set if it reads as ports: `8080`, `:8080`, `10.0.0.1:53/udp` or `8080-8090`. */
  ports?: PortSearch;
  address?: string;
  /** Set if it can be a name. A bare number can, and is then not part of a longer one. */
  word?: RegExp;
}

const PORTS = /^(?:\[?([\da-f.:]*?)\]?:)?([\d\s-]+)(?:\/(tcp|udp|sctp))?$/;

export function parseSearch(typed: string): Search {
  const text = typed.trim().toLowerCase();
  const [, address, numbers = "", protocol] =
    PORTS.exec(text.replace(/^(localhost|\*):/, ":")) ?? [];
  const range = parseRange(numbers);
  if (!range) return { text, word: wordOf(text) };
  return {
    text,
    ports: {
      port: range.first,
      lastPort: range.last,
      protocol: protocol?.toUpperCase() as Protocol | undefined,
    },
    address: address || undefined,
    word: /^\d+$/.test(text) ? new RegExp(`(?<![\\da-z])${text}(?![\\da-z])`, "i") : undefined,
  };
}

/** A name in quotes, as a link has it, is that name alone. */
function wordOf(text: string): RegExp {
  const [, exact] = /^"(.+)"$/.exec(text) ?? [];
  const literal = (exact ?? text).replace(/[^\w\s]/g, "\\$&");
  return new RegExp(exact ? `^${literal}$` : literal, "i");
}

/** For the service, which finds more than `matches` keeps. */
export function partOf({ text, word }: Search): string | undefined {
  return (word && text.replace(/^"(.+)"$/, "$1")) || undefined;
}

export function matches(
  { word, ports, address }: Search,
  words: readonly (string | undefined)[],
  claims: readonly Claim[] = [],
): boolean {
  const there = claims.filter(({ hostIP }) => shareAddress(hostIP, address ?? hostIP));
  return (
    (ports !== undefined && meetsAny(there, claimsOfSearch(ports) ?? there)) ||
    words.some((each) => each !== undefined && word?.test(each))
  );
}

/** Every node has the pool `default`, and most pods that namespace, so that pool needs its prefix. */
export function namesPool({ text }: Search, name: string): boolean {
  return text === `pool:${name}` || (text === name && name !== "default");
}

/** Node 2 comes before node 10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
