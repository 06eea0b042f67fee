// The parts of a Pod that Portledger judges. Every other field passes through as it was sent.
import * as z from "zod";
import { LAST_PORT } from "../../core/ports/claim";
import { parseMilli } from "../../core/quantity";
import { protocolSchema } from "../../core/values";
import {
  dnsLabel,
  dnsSubdomain,
  flag,
  hostIP,
  labels,
  mapping,
  portNumber,
  text,
  unsetOr,
  upperCase,
  wholeNumber,
} from "../fields";

export const PORTS_ANNOTATION = "portledger/ports";
export const KIND_ANNOTATION = "portledger/kind";

const NOT_A_QUANTITY = "must be a quantity such as 500m or 1.5Gi, at most 1e100";

export const quantities = z.record(
  z.string(),
  z.union([z.string(), z.number()], NOT_A_QUANTITY).superRefine((value, context) => {
    const milli = parseMilli(value);
    if (milli !== undefined && milli >= 0n) return;
    context.addIssue({
      code: "custom",
      message: milli ? "must be 0 or more" : NOT_A_QUANTITY,
      input: value,
    });
  }),
);

const resources = mapping({ requests: quantities.nullish(), limits: quantities.nullish() }, [
  "requests",
  "limits",
]);

export const portName = z
  .string()
  .regex(
    /^(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*$/,
    "must be up to 15 lower-case letters, digits and single inner hyphens, with a letter",
  );

const port = mapping(
  {
    name: unsetOr(portName),
    containerPort: portNumber.nullish(),
    hostPort: wholeNumber(0, LAST_PORT).nullish(),
    hostIP: hostIP.nullish(),
    protocol: z.preprocess(upperCase, z.enum([...protocolSchema.options, ""])).nullish(),
  },
  ["hostPort", "containerPort", "hostIP", "protocol"],
  { hostNetwork: "in the pod's spec" },
);

const IN_PORTS = "in an entry of a container's ports";

const container = mapping(
  {
    name: dnsLabel,
    image: z
      .string()
      .min(1, "must name an image")
      .refine((image) => !image.includes("{{"), "must name an image"),
    ports: z.array(port).nullish(),
    env: z.array(z.unknown()).nullish(),
    resources: resources.nullish(),
    restartPolicy: z.enum(["Always", "OnFailure", "Never"]).nullish(),
  },
  ["ports", "restartPolicy", "resources"],
  { hostPort: IN_PORTS, containerPort: IN_PORTS, hostNetwork: "in the pod's spec" },
);

export const requirement = z
  .looseObject({
    key: z.string().min(1, "must not be empty"),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    values: z.array(text).nullish(),
  })
  .refine(
    ({ operator, values }) => {
      const count = values?.length ?? 0;
      if (operator === "In" || operator === "NotIn") return count > 0;
      return count === (operator === "Gt" || operator === "Lt" ? 1 : 0);
    },
    {
      path: ["values"],
      error: "In and NotIn take some values, Gt and Lt one, and the others none",
    },
  );

const fieldRequirement = z.looseObject({
  key: z.literal("metadata.name"),
  operator: z.enum(["In", "NotIn"]),
  values: z.array(text).length(1, "must have one value"),
});

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

const term = mapping(
  {
    matchExpressions: z.array(requirement).nullish(),
    matchFields: z.array(fieldRequirement).nullish(),
  },
  ["matchExpressions", "matchFields"],
);

const nodeAffinity = mapping(
  { [REQUIRED]: z.looseObject({ nodeSelectorTerms: z.array(term) }).nullish() },
  [REQUIRED],
);

export const taintEffect = z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]);

const toleration = z
  .looseObject({
    key: z.string().nullish(),
    operator: z.enum(["Equal", "Exists", ""]).nullish(),
    value: text.nullish(),
    effect: z.enum([...taintEffect.options, ""]).nullish(),
  })
  .refine(({ key, operator }) => key || operator === "Exists", {
    path: ["operator"],
    error: "must be Exists when the key is empty",
  });

export const schedulingFields = {
  nodeName: unsetOr(dnsSubdomain),
  nodeSelector: labels.nullish(),
  affinity: mapping({ nodeAffinity: nodeAffinity.nullish() }, ["nodeAffinity"]).nullish(),
  tolerations: z.array(toleration).nullish(),
};

export const podSpecSchema = mapping(
  {
    containers: z.array(container),
    initContainers: z.array(container).nullish(),
    ephemeralContainers: z
      .array(z.looseObject({ ports: z.array(z.unknown()).max(0, "is not allowed").nullish() }))
      .nullish(),
    hostNetwork: flag.nullish(),
    resources: resources.nullish(),
    overhead: quantities.nullish(),
    ...schedulingFields,
  },
  ["containers", "initContainers", "hostNetwork", ...Object.keys(schedulingFields)],
  { ports: "in a container", hostPort: IN_PORTS },
);

export const metadataSchema = mapping(
  {
    name: unsetOr(dnsSubdomain),
    generateName: unsetOr(
      z
        .string()
        .refine(
          (prefix) => dnsSubdomain.safeParse(`${prefix}x`).success,
          "must be the start of a valid name",
        ),
    ),
    namespace: unsetOr(dnsLabel),
    uid: z.string().nullish(),
    resourceVersion: z.union([z.string(), z.int()], "must be text").nullish(),
    creationTimestamp: z.iso
      .datetime({ offset: true, error: "must be a time such as 2026-01-31T12:00:00Z" })
      .nullish(),
    labels: labels.nullish(),
    annotations: mapping(
      {
        [PORTS_ANNOTATION]: z.unknown().optional(),
        [KIND_ANNOTATION]: z.enum(["PortClaim", "ComposeService"]).nullish(),
      },
      [PORTS_ANNOTATION],
    ).nullish(),
    ownerReferences: z
      .array(
        z.looseObject({
          kind: z.string().max(253),
          name: z.string().max(253),
          controller: flag.nullish(),
        }),
      )
      .nullish(),
  },
  ["namespace", "annotations"],
  { [PORTS_ANNOTATION]: "under annotations" },
);

const IN_POD_SPEC = "in the pod's spec";

/** For the levels above a pod's spec, where a slip of indentation puts these. */
export const ABOVE_POD_SPEC = {
  hostNetwork: IN_POD_SPEC,
  containers: IN_POD_SPEC,
  initContainers: IN_POD_SPEC,
  ports: "in a container",
};

export const podSchema = mapping(
  { metadata: metadataSchema.nullish(), spec: podSpecSchema },
  ["metadata", "spec"],
  ABOVE_POD_SPEC,
);

export type PodSpec = z.output<typeof podSpecSchema>;
export type Container = z.output<typeof container>;
export type ContainerPort = z.output<typeof port>;
export type Metadata = z.output<typeof metadataSchema>;
export type Resources = z.output<typeof resources>;
export type Quantities = z.output<typeof quantities>;
