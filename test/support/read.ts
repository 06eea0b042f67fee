import { describeClaim } from "../../src/core/ports/claim";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readText } from "../../src/manifest/parse/text";
import { readManifests } from "../../src/manifest/read";

export function read(input, compose) {
  const bytes =
    input instanceof Uint8Array
      ? input
      : new TextEncoder().encode(typeof input === "string" ? input : JSON.stringify(input));
  const { templates, warnings } = readManifests([
    { documents: parseDocuments(readText(bytes)), compose },
  ]);
  return {
    templates,
    manifest: JSON.parse(JSON.stringify(templates[0].manifest)),
    claims: templates.flatMap(({ demand, replicas }) =>
      replicas > 0 ? demand.claims.map(describeClaim) : [],
    ),
    warnings: [...warnings, ...templates.flatMap((template) => template.warnings)],
  };
}
