// What Compose prints of a project and of its containers, as far as it matters here.

import * as z from "zod";
import { identityOf } from "../../host/files/read";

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
    z.object({ name: z.string().optional(), external: z.unknown().optional() }).catch({}),
  )
  .default({});

export const configSchema = z.object({
  name: z.string(),
  services: z
    .record(
      z.string(),
      z.object({
        ports: z.array(portSchema).nullish(),
        network_mode: z.string().optional(),
        scale: z.number().optional(),
        deploy: z.object({ replicas: z.number().optional() }).nullish(),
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

export const containerSchema = z.object({
  Name: z.string(),
  Service: z.string(),
  State: z.string(),
  Labels: z.string().catch(""),
  Publishers: z.array(z.object({ PublishedPort: z.number(), Protocol: z.string() })).nullish(),
});

export type Config = z.output<typeof configSchema>;
export type ConfigPort = z.output<typeof portSchema>;
export type ProjectContainer = z.output<typeof containerSchema>;

/** Labels are joined by commas, which a path may have too. */
export function folderOfContainer({ Labels }: ProjectContainer): string | undefined {
  const folder = /project\.working_dir=(.*?)(?=,[\w./-]+=|$)/.exec(Labels)?.[1];
  return folder && identityOf(folder);
}
