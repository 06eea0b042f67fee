// The containers of a Docker or Podman engine, over its socket. Any doubt is an error, since a wrong
// "no containers" would free their ports.

import { get, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import pMap from "p-map";
import * as z from "zod";
import { ANY_ADDRESS, isWildcard } from "../core/ports/claim";
import type { Claim } from "../core/values";
import { canonicalAddress, protocol } from "../manifest/fields";

export interface Container {
  id: string;
  name: string;
  /** The engine's socket. */
  engine: string;
  state: string;
  /** It has its ports, or will want them back. */
  keepsPorts: boolean;
  ports: Claim[];
  compose?: { project: string; service: string; number: number; folder?: string };
  /** If its restart policy has started it again since somebody last did. */
  restarts?: {
    count: number;
    startedAt?: string;
    finishedAt?: string;
    exitCode?: number;
    isOutOfMemory?: boolean;
  };
  /** The Podman pod that it belongs to, whose containers all list its ports. */
  pod?: string;
  /** The systemd service that Podman runs it under. */
  unit?: string;
}

/** `docker update` changes a restart policy without a sign in the list. */
const DETAILS_MS = 30_000;

const listSchema = z.array(
  z.object({
    Id: z.string(),
    State: z.string(),
    Ports: z.unknown(),
    Names: z.array(z.string()).nullish(),
    Labels: z.record(z.string(), z.string()).nullish(),
  }),
);
const bindingsSchema = z
  .record(
    z.string(),
    z.array(z.object({ HostIp: z.string().nullish(), HostPort: z.string() })).nullish(),
  )
  .nullish();
const detailsSchema = z.object({
  HostConfig: z.object({
    PortBindings: bindingsSchema,
    RestartPolicy: z.object({ Name: z.string().nullish() }).nullish(),
  }),
  NetworkSettings: z.object({ Ports: bindingsSchema }).nullish(),
  RestartCount: z.number().optional(),
  State: z
    .object({
      StartedAt: z.string(),
      FinishedAt: z.string(),
      ExitCode: z.number(),
      OOMKilled: z.boolean(),
    })
    .partial()
    .nullish(),
});
const podsSchema = z.array(
  z.object({ Name: z.string(), Containers: z.array(z.object({ Id: z.string() })).nullish() }),
);

const volumesSchema = z.object({
  Volumes: z
    .array(z.object({ Name: z.string(), Labels: z.record(z.string(), z.string()).nullish() }))
    .nullish(),
});

type Listed = z.output<typeof listSchema>[number];
type Details = z.output<typeof detailsSchema>;

export class Engine {
  private known = new Map<string, { details: Details; at: number }>();

  constructor(
    readonly socket: string,
    private readonly timeoutMs = 10_000,
  ) {}

  /** All, or those of one Compose project. */
  async containers(project?: string): Promise<Container[]> {
    const [listed = [], podman] = await this.ask("/containers/json?all=1", listSchema, false);
    const [pods = []] = podman ? await this.ask("/v4.0.0/libpod/pods/json", podsSchema, false) : [];
    const podOf = new Map(
      pods.flatMap(({ Name, Containers }) =>
        (Containers ?? []).map(({ Id }) => [Id, Name] as const),
      ),
    );
    const known: typeof this.known = new Map();
    const read = async (each: Listed): Promise<Container[]> => {
      const key = JSON.stringify([
        each.Id,
        each.State,
        [each.Ports]
          .flat()
          .map((port) => JSON.stringify(port))
          .sort(),
      ]);
      let entry = this.known.get(key);
      if (!entry || Date.now() - entry.at > DETAILS_MS) {
        // The list has no ports for a stopped container, and on Podman only the first of a range.
        const [details] = await this.ask(
          `/containers/${encodeURIComponent(each.Id)}/json`,
          detailsSchema,
          true,
        );
        entry = details && { details, at: Date.now() };
      }
      if (!entry) return [];
      known.set(key, entry);
      const keeps = keepsPorts(each.State, entry.details, podman);
      const more = { engine: this.socket, keepsPorts: keeps, pod: podOf.get(each.Id) };
      return [{ ...describe(each, entry.details), ...more }];
    };
    const containers = await pMap(
      listed.filter(({ Labels }) => !project || Labels?.["com.docker.compose.project"] === project),
      read,
      { concurrency: 4 },
    );
    this.known = known;
    return containers.flat();
  }

  /** The names of a Compose project's volumes. */
  async volumesOf(project: string): Promise<string[]> {
    const [answer] = await this.ask("/volumes", volumesSchema, false);
    return (answer?.Volumes ?? []).flatMap(({ Name, Labels }) =>
      Labels?.["com.docker.compose.project"] === project ? Name : [],
    );
  }

  private async ask<T>(
    path: string,
    schema: z.ZodType<T>,
    mayBeGone: boolean,
  ): Promise<[T | undefined, podmanVersion?: string]> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      get(
        {
          socketPath: this.socket,
          path,
          agent: false,
          signal: AbortSignal.timeout(this.timeoutMs),
        },
        resolve,
      ).on("error", reject);
    });
    const body = await json(response).catch(() => undefined);
    if (response.statusCode === 404 && mayBeGone) return [undefined];
    if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
    const { data } = schema.safeParse(body);
    if (!data) throw new Error("its answer is not that of Docker or Podman");
    return [data, response.headers["libpod-api-version"]?.toString()];
  }
}

/** A container that is stopped despite `unless-stopped` was stopped by hand. Only a Podman before 5.8 starts it again. */
function keepsPorts(state: string, { HostConfig }: Details, podman: string | undefined): boolean {
  const ignoresStops =
    podman !== undefined && podman.localeCompare("5.8", "en", { numeric: true }) < 0;
  if (["running", "paused", "restarting", "stopping"].includes(state)) return true;
  const policy = HostConfig.RestartPolicy?.Name;
  return (
    (state === "exited" || state === "stopped") &&
    (policy === "always" || (ignoresStops && policy === "unless-stopped"))
  );
}

function describe(
  { Id, State, Names, Labels }: Listed,
  { HostConfig, NetworkSettings, RestartCount: count, State: run }: Details,
): Omit<Container, "engine" | "keepsPorts"> {
  const label = (key: string): string | undefined => Labels?.[`com.docker.compose.${key}`];
  const [project, service] = [label("project"), label("service")];
  const bound = State === "running" || State === "paused" ? toClaims(NetworkSettings?.Ports) : [];
  return {
    id: Id,
    // A link gives it further names, with a slash inside.
    name:
      Names?.map((name) => name.replace(/^\//, "")).find((name) => !name.includes("/")) ??
      Id.slice(0, 12),
    state: State,
    restarts: count
      ? {
          ...{ count, startedAt: run?.StartedAt, finishedAt: run?.FinishedAt },
          ...{ exitCode: run?.ExitCode, isOutOfMemory: run?.OOMKilled },
        }
      : undefined,
    unit: Labels?.PODMAN_SYSTEMD_UNIT,
    ports: bound.length > 0 ? bound : toClaims(HostConfig.PortBindings),
    // An image that Compose has built passes the first two labels on to any container.
    compose:
      project && service && label("container-number") && label("oneoff") !== "True"
        ? {
            project,
            service,
            number: Number(label("container-number")),
            folder: label("project.working_dir"),
          }
        : undefined,
  };
}

/** A binding that leaves the number to the engine claims nothing until it has one. */
function toClaims(bindings: z.output<typeof bindingsSchema>): Claim[] {
  return Object.entries(bindings ?? {}).flatMap(([target, hosts]) =>
    (hosts ?? []).flatMap(({ HostIp, HostPort }) => {
      const [hostPort, hostIP] = [Number(HostPort), canonicalAddress(HostIp) ?? ANY_ADDRESS];
      return hostPort > 0
        ? {
            protocol: protocol.catch("TCP").parse(target.split("/")[1]),
            hostIP: isWildcard(hostIP) ? ANY_ADDRESS : hostIP,
            hostPort,
            count: 1,
          }
        : [];
    }),
  );
}
