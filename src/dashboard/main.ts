import { ApiError, Client } from "../client";
import { showCheck } from "./check";
import { h, note, problem, update } from "./dom";
import { showFleet } from "./fleet";
import { showNode } from "./node";

/** For this tab only, and gone when it closes. */
const TOKEN = "portledger-token";

const root = document.querySelector("main") ?? document.body;
let leaving = new AbortController();

function clientWith(token: string): Client {
  return new Client({ url: new URL(".", location.href).href, token, retries: 0 });
}

function show(why?: unknown): void {
  leaving.abort();
  leaving = new AbortController();
  root.replaceChildren();
  const token = sessionStorage.getItem(TOKEN);
  document.querySelector("nav")?.toggleAttribute("hidden", !token);
  const node = /^#\/nodes\/([\w.-]+)$/.exec(location.hash)?.[1];
  document.title = token && node ? `${node} · Portledger` : "Portledger";
  if (!token) {
    showSignIn(why);
    return;
  }
  const page = { client: clientWith(token), root, signal: leaving.signal, signOut };
  if (node) showNode(page, node);
  else if (location.hash === "#/check") showCheck(page);
  else showFleet(page);
  root.focus();
}

function signOut(why?: unknown): void {
  sessionStorage.removeItem(TOKEN);
  show(why);
}

function showSignIn(why: unknown): void {
  const input = h("input", { type: "password", required: "", autocomplete: "off" });
  const trouble = h("div", {}, why !== undefined && problem(why));
  const form = h(
    "form",
    {},
    h("label", {}, "Token", input),
    h("button", { type: "submit" }, "Sign in"),
  );
  const hint = note("Use the admin token, or one from: portledger token create --role viewer");
  update(root, h("section", { class: "narrow" }, h("h1", {}, "Sign in"), hint, form, trouble));
  input.focus();
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await clientWith(input.value).nodes({ limit: 1 }).next();
    } catch (error) {
      // A token that is valid, and only not for this, is good enough.
      if (!(error instanceof ApiError && error.status.code === 403))
        return update(trouble, problem(error));
    }
    sessionStorage.setItem(TOKEN, input.value);
    show();
  });
}

document.querySelector("#sign-out")?.addEventListener("click", () => signOut());
addEventListener("hashchange", () => show());
show();
