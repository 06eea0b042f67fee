// Who is signed in. The token stays in this tab, and is gone when it closes.
import { decodeJwt } from "jose";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { ApiError, Client } from "../client";
import type { Role } from "../core/values";

export interface Session {
  client: Client;
  role: Role;
  /** Of a node's token. */
  node?: string;
  signOut(why?: unknown): void;
}

export const TOKEN_KEY = "portledger-token";
export const SessionContext = createContext({} as Session);
export const useSession = (): Session => useContext(SessionContext);

/** The role only decides what is offered. The service checks the token itself. */
export function sessionOf(token: string): Omit<Session, "signOut"> {
  const client = new Client({ url: new URL(".", location.href).href, token, retries: 0 });
  try {
    const { role = "admin", sub } = decodeJwt<{ role?: Role }>(token);
    return { client, role, node: sub };
  } catch {
    return { client, role: "admin" };
  }
}

export async function verify(token: string): Promise<void> {
  const { client, role, node } = sessionOf(token);
  await (node ? client.getNode(node) : client.nodes({ limit: 1 }).next()).catch((error) => {
    // Any other error is the page's to show.
    if (!(error instanceof ApiError) || error.status.code === 401) throw error;
  });
  if (role === "kubernetes" || role === "extender")
    throw new Error(
      `A token of the role ${role} is for a Kubernetes cluster, and cannot read the dashboard.`,
    );
}
