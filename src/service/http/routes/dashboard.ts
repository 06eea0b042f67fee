import type { App } from "../route";

export type DashboardFiles = Record<"page" | "script" | "style", string>;

const HEADERS = {
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "no-referrer",
  "Cache-Control": "no-cache",
};

export function addDashboard(app: App, { page, script, style }: DashboardFiles): void {
  const files = [
    ["/", "text/html", page],
    ["/app.js", "text/javascript", script],
    ["/style.css", "text/css", style],
  ] as const;
  for (const [path, type, text] of files)
    app.get(path, (c) =>
      c.body(text, 200, { ...HEADERS, "Content-Type": `${type}; charset=utf-8` }),
    );
}
