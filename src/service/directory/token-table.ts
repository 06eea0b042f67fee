import { StatusError } from "../../core/errors";
import { merged, revokesNothing, type Tombstone } from "../../core/ledger/tombstone";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import { timestamp } from "../../core/text";
import type { TokenRecord } from "../../protocol/schemas";
import { parseAll, sized } from "../storage/rows";

const LIVE = "(expires_at IS NULL OR expires_at > ?1)";

/** The role tokens that were made, without their secrets, and which of them are revoked. */
export class TokenTable {
  constructor(private readonly sql: SqlStorage) {}

  addToken(token: TokenRecord): void {
    this.dropExpired();
    const { count } = this.sql
      .exec<{ count: number }>("SELECT count(*) AS count FROM tokens")
      .one();
    if (count >= LIMITS.tokens)
      throw new StatusError(
        "Conflict",
        `there are ${count} tokens, and the limit is ${LIMITS.tokens}; give tokens a ttl, so that they leave the list`,
      );
    this.put(token);
  }

  listTokens({ after: [after] = [""], limit }: PageQuery<[string]>): Page<TokenRecord, [string]> {
    const query = `SELECT token FROM tokens WHERE ${LIVE} AND id > ?2 ORDER BY id`;
    const rows = this.sql.exec<{ token: string }>(query, Date.now(), after);
    const tokens = sized(rows, ({ token }): TokenRecord => JSON.parse(token));
    return takePage(tokens, ({ id }) => [id], limit, LIMITS.shardPageBytes);
  }

  listRevoked(): string[] {
    const query = `SELECT id FROM tokens INDEXED BY revoked_tokens WHERE revoked AND ${LIVE}`;
    return Array.from(this.sql.exec<{ id: string }>(query, Date.now()), ({ id }) => id);
  }

  /** An id that is not listed is revoked all the same, since the list may be older than the token. */
  revokeToken(id: string): { token: TokenRecord; watched: string[] } {
    const token = { id, revokedAt: timestamp(Date.now()), ...this.get(id) };
    this.put(token);
    const rows = this.sql.exec<{ node: string }>("SELECT node FROM token_watches WHERE id = ?", id);
    return { token, watched: Array.from(rows, ({ node }) => node) };
  }

  /** Of an invitation. One that is not listed may have been used in data that is lost. */
  isUnspent(id: string): boolean {
    const known = this.get(id);
    return known !== undefined && !known.revokedAt;
  }

  spend(id: string): boolean {
    return this.isUnspent(id) && this.revokeToken(id) !== undefined;
  }

  /** The node's ledger has revoked these, so they only leave the list. */
  forgetNode(node: string): void {
    this.sql.exec("DELETE FROM tokens WHERE NOT revoked AND token ->> 'node' = ?", node);
    this.sql.exec("DELETE FROM token_watches WHERE node = ?", node);
  }

  /** Only those that keep a token revoked. */
  keepTombstones(tombstones: readonly Tombstone[]): void {
    const query = "SELECT tombstone FROM tombstones WHERE name = ?";
    for (const each of tombstones.filter((each) => !revokesNothing(each))) {
      const [known] = parseAll<Tombstone>(this.sql.exec(query, each.name));
      const { name, revision, tokenEpoch } = merged(known, each);
      const text = JSON.stringify({ name, revision, tokenEpoch });
      this.sql.exec("INSERT OR REPLACE INTO tombstones VALUES (?, ?)", name, text);
    }
  }

  listTombstones({ after: [after] = [""], limit }: PageQuery<[string]>): Page<Tombstone, [string]> {
    const query = "SELECT tombstone FROM tombstones WHERE name > ? ORDER BY name";
    const rows = this.sql.exec<{ tombstone: string }>(query, after);
    const all = sized(rows, ({ tombstone }): Tombstone => JSON.parse(tombstone));
    return takePage(all, ({ name }) => [name], limit, LIMITS.shardPageBytes);
  }

  /** A watch makes no further requests, so a revocation has to find it. False if it is too late. */
  noteWatch(id: string, node: string): boolean {
    if (this.get(id)?.revokedAt) return false;
    this.sql.exec("INSERT OR IGNORE INTO token_watches VALUES (?, ?)", id, node);
    return true;
  }

  /** A backup adds tokens and revocations, and takes none back. */
  restoreTokens(tokens: readonly TokenRecord[]): void {
    for (const token of tokens) this.put({ ...token, ...this.get(token.id) });
  }

  private get(id: string): TokenRecord | undefined {
    return parseAll<TokenRecord>(this.sql.exec("SELECT token FROM tokens WHERE id = ?", id))[0];
  }

  private put(token: TokenRecord): void {
    const { id, expiresAt, revokedAt } = token;
    const row = [id, expiresAt ? Date.parse(expiresAt) : null, Number(revokedAt !== undefined)];
    this.sql.exec(
      "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?)",
      ...row,
      JSON.stringify(token),
    );
  }

  private dropExpired(): void {
    const expired = "FROM tokens WHERE expires_at <= ?";
    this.sql.exec(`DELETE FROM token_watches WHERE id IN (SELECT id ${expired})`, Date.now());
    this.sql.exec(`DELETE ${expired}`, Date.now());
  }
}
