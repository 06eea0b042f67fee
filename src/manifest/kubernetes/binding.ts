import * as z from "zod";
import { nodeName } from "./node";
import { metadataSchema } from "./pod-schema";

export const bindingSchema = z
  .looseObject({
    kind: z.literal("Binding").optional(),
    metadata: metadataSchema.nullish(),
    target: z.looseObject({ kind: z.enum(["Node", ""]).nullish(), name: nodeName }),
  })
  .meta({ id: "Binding" });
