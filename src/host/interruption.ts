/** Aborts, with the signal's name as its reason, when the user asks this process to stop. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"])
    process.on(name, () => controller.abort(name));
  return controller.signal;
}
