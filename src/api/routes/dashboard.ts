// The page is part of the Worker's bundle, so it is the same wherever that runs.
import script from "../../../dist/page/app.js.txt";
import page from "../../../dist/page/index.html.txt";
import style from "../../../dist/page/style.css.txt";
import type { App } from "../shared";

const FILES = [
  ["/", "text/html", page],
  ["/app.js", "text/javascript", script],
  ["/style.css", "text/css", style],
] as const;

const HEADERS = {
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "no-referrer",
  "Cache-Control": "no-cache",
};

export function addDashboard(app: App): void {
  for (const [path, type, text] of FILES)
    app.get(path, (c) =>
      c.body(text, 200, { ...HEADERS, "Content-Type": `${type}; charset=utf-8` }),
    );
}
