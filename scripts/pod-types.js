// Writes the table of a Pod's field types from an API server's description of itself:
//   kubectl get --raw /openapi/v3/api/v1 | node scripts/pod-types.js
import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";

const { schemas } = (await json(process.stdin)).components;
const SCALARS = { Quantity: "quantity", IntOrString: "int-or-string", Time: "string" };
const table = {};

function typeOf(schema) {
  const ref = (schema.allOf?.[0] ?? schema).$ref?.split("/").at(-1);
  if (ref) return SCALARS[ref.split(".").at(-1)] ?? define(ref);
  if (schema.enum) return `=${schema.enum.join("|")}`;
  if (schema.type === "array") return `[]${typeOf(schema.items)}`;
  if (schema.additionalProperties) return `{}${typeOf(schema.additionalProperties)}`;
  return schema.type === "integer" ? schema.format : schema.type;
}

function define(ref) {
  const name = ref.split(".").at(-1);
  if (table[name]) return name;
  table[name] = {};
  const { properties = {}, required = [] } = schemas[ref];
  for (const [key, schema] of Object.entries(properties))
    table[name][key] = `${required.includes(key) ? "!" : ""}${typeOf(schema)}`;
  return name;
}

define("io.k8s.api.core.v1.PodSpec");
const rows = Object.entries(table).map(([name, fields]) => `"${name}": ${JSON.stringify(fields)}`);
const file = new URL("../src/manifest/kubelet/pod-types.json", import.meta.url);
writeFileSync(file, `{\n${rows.join(",\n")}\n}\n`);
