// What is on the screen is in the URL, so that it can be shared, reloaded and gone back to.
import { useEffect, useReducer } from "preact/hooks";
import { keyOf, type PodName } from "../core/pod/record";

type Params = Record<string, string | undefined>;

function read(): { path: string; params: URLSearchParams } {
  const [path = "", query] = location.hash.slice(1).split(/\?(.*)/);
  return { path: path || "/", params: new URLSearchParams(query) };
}

export const currentPath = (): string => read().path;
export const param = (name: string): string => read().params.get(name) ?? "";

export function href(path: string, params: Params = {}): string {
  const query = new URLSearchParams(
    Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : [])),
  );
  return `#${path}${query.size > 0 ? `?${query}` : ""}`;
}

export const toPod = (node: string, pod: PodName): string =>
  href(`/nodes/${node}`, { q: `"${keyOf(pod)}"` });
export const toPool = (node: string, pool: string): string =>
  href(`/nodes/${node}`, { q: `pool:${pool}` });
export const toWorkload = (workload: PodName): string => href(`/workloads/${keyOf(workload)}`);

/** This page, with some parameters changed. */
export function here(changes: Params): string {
  const { path, params } = read();
  return href(path, { ...Object.fromEntries(params), ...changes });
}

/** Makes no entry in the history, so that Back leaves the page and does not undo a letter. */
export function replaceAddress(address: string): void {
  history.replaceState(null, "", address);
  dispatchEvent(new Event("hashchange"));
}

export function useAddress(): void {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    addEventListener("hashchange", redraw);
    return () => removeEventListener("hashchange", redraw);
  }, []);
}
