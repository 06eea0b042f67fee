import { getSystemErrorMap } from "node:util";

export const EXIT = { fine: 0, refused: 1, failed: 2 } as const;

/** A fault that the user can mend; its message is all they need to see. */
export class UsageError extends Error {}

/** A system error in words, without its code and call. */
export function reasonOf(error: unknown): string {
  const { errno = 0, message = String(error) } = systemError(error);
  return getSystemErrorMap().get(errno)?.[1] ?? message;
}

export function codeOf(error: unknown): string | undefined {
  return systemError(error).code;
}

export function systemError(error: unknown): Partial<NodeJS.ErrnoException> {
  return error instanceof Error ? error : {};
}

/** For what may fail without harm. */
export function ifPossible<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
