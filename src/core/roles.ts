import { StatusError } from "./errors";
import { KUBERNETES } from "./pod/record";
import type { Role } from "./values";

/** The name `kubernetes` is for the role of that name, which in turn may use no other. */
export function requireMayUse(role: Role, what: "source" | "reporter", name: string): void {
  if (role === "admin" || (role === KUBERNETES) === (name === KUBERNETES)) return;
  throw new StatusError("Forbidden", `the role ${role} may not use the ${what} ${name}`);
}
