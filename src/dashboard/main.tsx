import { render, type VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { currentPath, href, useAddress } from "./address";
import { CheckPage } from "./check";
import { FleetPage } from "./fleet";
import { Failure } from "./live";
import { NodePage } from "./node";
import { RefusalsPage } from "./refusals";
import { SessionContext, sessionOf, TOKEN_KEY, useSession, verify } from "./session";
import { WorkloadPage } from "./workload";
import { WorkloadsPage } from "./workloads";

const PAGES = {
  "/": ["Fleet", FleetPage],
  "/workloads": ["Workloads", WorkloadsPage],
  "/refusals": ["Refusals", RefusalsPage],
  "/check": ["Check", CheckPage],
} as const;

function App(): VNode {
  useAddress();
  const [token, setToken] = useState(sessionStorage.getItem(TOKEN_KEY));
  const [why, setWhy] = useState<unknown>();
  const signOut = (reason?: unknown): void => {
    sessionStorage.clear();
    setWhy(reason);
    setToken(null);
  };
  const session = useMemo(() => token && { ...sessionOf(token), signOut }, [token]);
  const signIn = (given: string): Promise<void> =>
    verify(given).then(() => {
      sessionStorage.setItem(TOKEN_KEY, given);
      setToken(given);
    }, setWhy);
  const links = Object.entries(PAGES).flatMap(([path, [title]]) => {
    if (!session || (session.node && path !== "/" && path !== "/check")) return [];
    return (
      <a key={path} href={href(path)} aria-current={path === currentPath() ? "page" : undefined}>
        {session.node && path === "/" ? "Node" : title}
      </a>
    );
  });
  return (
    <>
      <header>
        <a class="brand" href="#/">
          Portledger
        </a>
        {session && <nav>{links}</nav>}
        {session && (
          <button type="button" onClick={() => signOut()}>
            Sign out
          </button>
        )}
      </header>
      {session ? (
        <SessionContext.Provider value={session}>
          <Page key={currentPath()} path={currentPath()} />
        </SessionContext.Provider>
      ) : (
        <SignIn why={why} signIn={signIn} />
      )}
    </>
  );
}

function Page({ path }: { path: string }): VNode {
  const { node: own } = useSession();
  const main = useRef<HTMLElement>(null);
  const asked = /^\/nodes\/([\w.-]+)$/.exec(path)?.[1]?.toLowerCase();
  const [, namespace, name] = /^\/workloads\/([\w.-]+)\/([\w.-]+)$/.exec(path) ?? [];
  const node = path === "/check" ? undefined : (own ?? asked);
  const [title, Content] = Object.hasOwn(PAGES, path)
    ? PAGES[path as keyof typeof PAGES]
    : PAGES["/"];
  useEffect(() => {
    document.title = `${node ?? name ?? title} · Portledger`;
    main.current?.focus({ preventScroll: true });
  }, []);
  return (
    <main ref={main} tabIndex={-1}>
      {own && node && path !== "/" && asked !== own && (
        <p class="warning">
          This token is for node {own} alone, so it may not read{" "}
          {asked ?? `the fleet's ${name ? "workloads" : title.toLowerCase()}`}.
        </p>
      )}
      {node ? (
        <NodePage name={node} />
      ) : namespace && name ? (
        <WorkloadPage name={{ namespace, name }} />
      ) : (
        <Content />
      )}
    </main>
  );
}

function SignIn({
  why,
  signIn,
}: {
  why: unknown;
  signIn: (token: string) => Promise<void>;
}): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "Portledger";
    input.current?.focus();
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    void signIn(input.current?.value.trim() ?? "");
  };
  return (
    <main>
      <section class="narrow">
        <h1>Sign in</h1>
        <p class="soft">Use the admin token, or one from: portledger token create --role viewer</p>
        <form onSubmit={submit}>
          <label>
            Token
            <input ref={input} type="password" required autocomplete="off" />
          </label>
          <button type="submit">Sign in</button>
        </form>
        {why !== undefined && <Failure error={why} />}
      </section>
    </main>
  );
}

render(<App />, document.body);
