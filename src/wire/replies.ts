import { base64url } from "jose";
import type { Page } from "../core/page";
import type { List } from "./schemas";

export function toList<Item>(kind: string, page: Page<Item, unknown>): List<Item> {
  const { items, next, revision = "", lagSeconds } = page;
  const token = next === undefined ? undefined : base64url.encode(JSON.stringify(next));
  return {
    apiVersion: "v1",
    kind,
    metadata: { resourceVersion: `${revision}`, continue: token, lagSeconds },
    items,
  };
}

export function success(message: string): { kind: "Status"; status: "Success"; message: string } {
  return { kind: "Status", status: "Success", message };
}
