import type { Decision } from "../client";
import { keyOf } from "../core/pod/record";
import { describeClaims } from "../core/ports/claim";
import { badge, h, note, problem, section, table, update } from "./dom";
import type { Page } from "./page";

export function showCheck({ client, root, signal }: Page): void {
  const manifest = h("textarea", {
    rows: "10",
    required: "",
    spellcheck: "false",
    placeholder: "Kubernetes YAML, Helm output, a Compose file or a PortClaim",
  });
  const node = h("input", {
    autocapitalize: "off",
    placeholder: "Leave it empty to judge the manifest alone",
  });
  const verdict = h("div", { "aria-live": "polite" });
  const form = h(
    "form",
    {},
    h("label", {}, "Manifest", manifest),
    h("label", {}, "Dry run against node", node),
    h("button", { type: "submit" }, "Check"),
  );
  update(
    root,
    h("h1", {}, "Check a manifest"),
    note("Nothing is stored."),
    h("section", {}, form),
    verdict,
  );

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const name = node.value.trim();
    update(verdict, note("Checking…"));
    try {
      // A dry run would take a mistyped name for an empty node.
      if (name) await client.getNode(name, { signal });
      const decision = await (name
        ? client.admit(name, manifest.value, { dryRun: true, replace: true, signal })
        : client.check(manifest.value, { signal }));
      update(verdict, verdictOf(decision));
    } catch (error) {
      update(verdict, problem(error));
    }
  });
}

function verdictOf({ admitted, results, warnings }: Decision): HTMLElement {
  const warn = (text: string): HTMLElement => h("p", { class: "warning" }, text);
  const refusedFirst = results.toSorted((a, b) => Number(a.admitted) - Number(b.admitted));
  return section(
    admitted
      ? "All fit"
      : `${results.filter((each) => !each.admitted).length} of ${results.length} refused`,
    ...warnings.map(warn),
    table(refusedFirst, "It has no pods.", {
      Pod: keyOf,
      Verdict: (result) => badge(result.admitted ? "Admitted" : "Refused"),
      Ports: ({ ports }) => ports.length > 0 && describeClaims(ports),
      Why: (result) => [result.message, ...result.warnings.map(warn)],
    }),
  );
}
