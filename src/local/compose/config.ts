// What Compose prints of a project and of its containers, as far as it matters here.

import * as z from "zod";
import { at } from "../../core/json";
import type { Claim } from "../../core/values";
import { defaultBinding } from "../../manifest/compose/networks";
import { protocol } from "../../manifest/fields";

const portSchema = z.looseObject({
  target: z.number(),
  published: z.coerce.string().optional(),
  host_ip: z.string().optional(),
  protocol: z.string().optional(),
});
const valuesSchema = z.record(z.string(), z.string().nullable()).optional().catch(undefined);
const resourcesSchema = z
  .record(
    z.string(),
    z.looseObject({ name: z.string().optional(), external: z.unknown().optional() }).catch({}),
  )
  .default({});

const writtenSchema = z.object({
  name: z.string(),
  services: z
    .record(
      z.string(),
      z.object({
        ports: z.array(portSchema).nullish(),
        network_mode: z.string().optional(),
        scale: z.number().optional(),
        deploy: z.object({ replicas: z.number().optional() }).nullish(),
        /** Not Compose's: the address of its ports that name none. */
        binding: z.string().optional(),
        container_name: z.string().optional(),
        networks: z.record(z.string(), z.unknown()).nullish(),
        environment: valuesSchema,
        build: z.object({ args: valuesSchema }).nullish(),
      }),
    )
    .default({}),
  networks: resourcesSchema,
  volumes: resourcesSchema,
});

export const configSchema = writtenSchema.transform((config) => {
  for (const service of Object.values(config.services))
    if (!service.network_mode)
      service.binding = defaultBinding([service.networks ?? {}], (...path) =>
        at(config.networks, ...path),
      );
  return config;
});

const listedSchema = z.object({
  Name: z.string(),
  Service: z.string(),
  State: z.string(),
  Labels: z.string().catch(""),
  Publishers: z.array(z.object({ PublishedPort: z.number(), Protocol: z.string() })).nullish(),
});

export type Config = z.output<typeof configSchema>;
export type ConfigPort = z.output<typeof portSchema>;

export interface ProjectContainer {
  name: string;
  service: string;
  state: string;
  /** Where it was started from. */
  folder?: string;
  /** Those that it has bound. */
  ports: Pick<Claim, "hostPort" | "protocol">[];
}

/** What `compose ps` prints, without the containers of `run`. */
export function readListed(printed: string): ProjectContainer[] {
  const lines = printed.split("\n").filter(Boolean);
  return z
    .array(listedSchema)
    .parse(lines.flatMap((line) => JSON.parse(line)))
    .filter(({ Labels }) => !Labels.includes("com.docker.compose.oneoff=True"))
    .map(({ Name, Service, State, Labels, Publishers }) => ({
      ...{ name: Name, service: Service, state: State },
      // Labels are joined by commas, which a path may have too.
      folder: /project\.working_dir=(.*?)(?=,[\w./-]+=|$)/.exec(Labels)?.[1],
      ports: (Publishers ?? []).map((each) => ({
        hostPort: each.PublishedPort,
        protocol: protocol.catch("TCP").parse(each.Protocol),
      })),
    }));
}
