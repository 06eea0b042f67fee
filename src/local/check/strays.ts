// Files in a folder that may deploy something, and are not manifests as they stand.

import { closeSync, openSync, readSync } from "node:fs";
import { basename } from "node:path";
import { Location } from "../../core/location";
import { ifPossible } from "../../host/errors";
import { MANIFEST_FILE } from "../../host/files/walk";
import { shellQuote } from "../../host/terminal";
import type { Remark } from "../../manifest/context";
import { looksLikeManifest } from "../../manifest/formats";
import { decodeText } from "../../manifest/parse/text";

export const RENDER_IT = "is a template; render it, and check the result";

const TEMPLATE = /\.(ya?ml|json|container|pod|kube)\.(j2|jinja2?|tpl|tmpl|gotmpl|template|erb)$/i;
const HELMFILE = /^helmfile\.ya?ml(\.gotmpl)?$/;
/** Not worth opening. */
const CODE_OR_MEDIA =
  /\.([cm]?[jt]sx?|go|py|rs|java|kt|rb|php|[ch](pp)?|cs|swift|sh|s?css|html?|mdx?|rst|adoc|svg|png|jpe?g|gif|webp|ico|woff2?|pdf|lock|map|sql|tgz|gz|zip|snap|patch|diff)$/i;
const HEAD_BYTES = 64 * 1024;

export function strayRemark(path: string): Remark | undefined {
  const where = Location.of(null, path);
  if (HELMFILE.test(basename(path))) {
    const message = `is not rendered; run: helmfile -f ${shellQuote(path)} template | portledger check -`;
    return { where, message, unread: "helmfile" };
  }
  if (MANIFEST_FILE.test(path) || CODE_OR_MEDIA.test(path)) return undefined;
  const text = headOf(path);
  if (TEMPLATE.test(path))
    return looksLikeManifest(text) || /^PublishPort\s*=/m.test(text)
      ? { where, message: RENDER_IT, unread: "template" }
      : undefined;
  const isData = /^(\{|---|[A-Za-z]+:\s)/.test(/^[^#\s].*\n?/m.exec(text)?.[0] ?? "");
  if (!isData || !text.includes("apiVersion") || !looksLikeManifest(text)) return undefined;
  const message = `is not read, because of its extension, though a kubelet would run a pod in it; name it beside its folder`;
  return { where, message, unread: "manifest with another extension" };
}

function headOf(path: string): string {
  const file = ifPossible(() => openSync(path, "r"));
  if (file === undefined) return "";
  const head = Buffer.allocUnsafe(HEAD_BYTES);
  const length = ifPossible(() => readSync(file, head)) ?? 0;
  closeSync(file);
  return decodeText(head.subarray(0, length));
}
