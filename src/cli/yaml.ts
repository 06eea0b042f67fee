import { dump } from "js-yaml";
import { printable } from "../core/text";
import { toJson } from "../host/terminal";

export function toYaml(value: unknown): string {
  const plain = dump(value, { skipInvalid: true, noRefs: true }).trimEnd();
  // Only in double quotes can a character be escaped, and JSON is YAML that has them throughout.
  return plain.replace(/[^\n]+/g, printable) === plain ? plain : toJson(value, 2);
}
