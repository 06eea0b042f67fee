// The routes that may change something, and whether a caller may send one again when the first may
// have arrived. The service defines no such route that is not listed, and the client goes by this.

/** What a repeat depends on. */
export interface Sent {
  dryRun?: boolean;
  replace?: boolean;
  /** Some pod in the body has a `generateName`. */
  generatesNames: boolean;
}

const always = (): boolean => true;
const never = (): boolean => false;
const ifDryRun = ({ dryRun }: Sent): boolean => dryRun === true;
const ifNamed = (sent: Sent): boolean => ifDryRun(sent) || !sent.generatesNames;

const WRITES = {
  "POST /v1/check": always,
  // A late repeat of a replacement would undo someone's later change.
  "POST /v1/nodes/{node}/pods": (sent: Sent) => (sent.replace ? ifDryRun(sent) : ifNamed(sent)),
  "PUT /v1/nodes/{node}/sources/{source}": never,
  "PUT /v1/nodes/{node}/reports/{reporter}": always,
  "DELETE /v1/nodes/{node}/reports/{reporter}": never,
  "PUT /v1/nodes/{node}/pods/{namespace}/{name}": never,
  // The client names the pod's uid in these, so a repeat cannot touch a successor.
  "DELETE /v1/nodes/{node}/pods/{namespace}/{name}": always,
  "DELETE /v1/pods/{namespace}/{name}": always,
  "PUT /v1/nodes/{node}/pods/{namespace}/{name}/status": always,
  "POST /v1/nodes/{node}/pods/{namespace}/{name}/renew": always,
  "POST /v1/pods/{namespace}/{name}/renew": always,
  "POST /v1/nodes/{node}/tickets": never,
  "POST /v1/nodes/{node}/feed": always,
  "PUT /v1/nodes/{node}": never,
  "PATCH /v1/nodes/{node}": never,
  "DELETE /v1/nodes/{node}": never,
  "POST /v1/pods": ifNamed,
  "POST /v1/pods/{namespace}/{name}/binding": never,
  "POST /v1/placements": ifNamed,
  "PUT /v1/workloads/{namespace}/{name}": ifDryRun,
  "DELETE /v1/workloads/{namespace}/{name}": never,
  "POST /v1/workloads/{namespace}/{name}/undo": never,
  // The client always sends a key.
  "POST /v1/workloads/{namespace}/{name}/allocations": always,
  "PUT /v1/configmaps/{namespace}/{name}": ifDryRun,
  "DELETE /v1/configmaps/{namespace}/{name}": never,
  "PUT /v1/secrets/{namespace}/{name}": ifDryRun,
  "DELETE /v1/secrets/{namespace}/{name}": never,
  "POST /v1/kubernetes/validate": always,
  "POST /v1/kubernetes/audit": always,
  "POST /v1/kubernetes/extender/filter": always,
  "POST /v1/kubernetes/pending": always,
  "POST /v1/kubernetes/grants": always,
  "GET /v1/kubernetes/nodes": always,
  "POST /v1/kubernetes/tickets": always,
  "DELETE /v1/kubernetes/nodes/{node}": never,
  "POST /v1/invitations": always,
  "POST /v1/join": never,
  "POST /v1/nodes/{node}/leave": never,
  "POST /v1/tokens": always,
  "DELETE /v1/tokens": always,
  "DELETE /v1/tokens/{id}": always,
  "DELETE /v1/nodes/{node}/tokens": never,
  "POST /v1/fleet/rebuild": always,
  "POST /v1/backup/nodes/{node}": always,
  "POST /v1/backup/pods": always,
  "POST /v1/backup/workloads": always,
  "POST /v1/backup/configs": always,
  "POST /v1/backup/tokens": always,
  "POST /v1/backup/tombstones": always,
} satisfies Record<string, (sent: Sent) => boolean>;

export const CONFIG_PATHS = { ConfigMap: "/v1/configmaps", Secret: "/v1/secrets" } as const;

export type RouteName = keyof typeof WRITES | `GET /${string}`;

/** The names in a path's braces. */
export type PartsOf<Path> = Path extends `${string}{${infer Part}}${infer Rest}`
  ? Part | PartsOf<Rest>
  : never;

/** A watch has a loop of its own, which must not wait for the client's. */
export function isWatch(route: RouteName): boolean {
  return route.endsWith("/watch");
}

export function isRepeatable(route: RouteName, sent: Sent): boolean {
  if (route.startsWith("GET ")) return !isWatch(route);
  return WRITES[route as keyof typeof WRITES](sent);
}
