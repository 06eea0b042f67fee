import type { Status } from "../core/values";
import { isRepeatable, isWatch, type PartsOf, type RouteName, type Sent } from "../protocol/routes";
import type { List } from "../protocol/schemas";
import {
  ApiError,
  causeOf,
  type FetchFailure,
  isPassing,
  isShed,
  NoAnswerError,
  retryAfterMs,
} from "./errors";
import { sleep } from "./time";

export interface ClientOptions {
  url: string;
  token: string;
  /** For each attempt. Default 10 s. */
  timeoutMs?: number;
  /** Further attempts, where one is safe. By default 3, or as many as it takes to wait out an overload, or a takeover in a cluster. */
  retries?: number;
  fetch?: Fetch;
}

export type Fetch = (url: string, init: RequestInit) => Promise<Answer>;

/** What is used of a `Response`. */
type Answer = Pick<Response, "status" | "ok" | "text" | "body"> & {
  headers: Pick<Response["headers"], "get">;
};

export interface CallOptions {
  signal?: AbortSignal;
}

/** For the names in a route's braces. */
export type Params<Route> = Record<PartsOf<Route>, string>;

/** Whatever is not the signal goes into the query. */
export type RequestOptions = CallOptions & Pick<Sent, "dryRun" | "replace"> & { uid?: string };

/** `.` and `..` would be resolved away, and so address another resource. */
function segment(name = ""): string {
  if (/^\.*$/.test(name)) throw new TypeError(`${JSON.stringify(name)} is not a name`);
  return encodeURIComponent(name);
}

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 5_000;
/** A dead instance's lease ends after 20 s. */
const TAKEOVER_MS = 40_000;

type Hooks = Partial<Record<"on" | "off", (event: string, listener: () => void) => void>>;

const waiting = new Set<(error: Error) => void>();

function strand(): void {
  for (const reject of waiting) reject(new Error("the connection was closed"));
}

/**
 * Node's `fetch` never settles if its first connection is closed at once, and the program then
 * ends without a word. So whatever is still open when Node has nothing left to do has failed.
 */
function unlessStranded<T>(answer: Promise<T>): Promise<T> {
  const { process } = globalThis as { process?: Hooks };
  return new Promise((resolve, reject) => {
    if (waiting.add(reject).size === 1) process?.on?.("beforeExit", strand);
    answer.then(resolve, reject).finally(() => {
      if (waiting.delete(reject) && waiting.size === 0) process?.off?.("beforeExit", strand);
    });
  });
}

export class Transport {
  private readonly base: string;

  constructor(private readonly options: ClientOptions) {
    const url = /^https?:\/\/[^/]/i.test(options.url) ? new URL(options.url) : undefined;
    if (!url || url.username || url.password) {
      throw new TypeError("the URL must start with http:// or https://, and carry no password");
    }
    // `fetch` would print a token that it cannot send.
    if (!/^[ -~]+$/.test(options.token.trim()))
      throw new TypeError("the token is empty, or is not plain ASCII on one line");
    this.base = url.origin + url.pathname.replace(/\/+$/, "");
  }

  urlOf<Route extends RouteName>(route: Route, params: Params<Route>, query: object): string {
    const path = route
      .replace(/^\w+ /, "")
      .replace(/\{(\w+)\}/g, (_, part: PartsOf<Route>) => segment(params[part]));
    const given = Object.entries(query).flatMap(([key, value]): [string, string][] =>
      value === undefined ? [] : [[key, `${value}`]],
    );
    return `${this.base}${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
  }

  get headers(): Record<string, string> {
    return { Authorization: `Bearer ${this.options.token.trim()}` };
  }

  /** A refusal is an answer like any other; only errors throw. */
  async send<T, Route extends RouteName, Options extends RequestOptions>(
    route: Route,
    params: Params<Route>,
    { signal, ...query }: Options = {} as Options,
    body?: string | object,
  ): Promise<T> {
    const url = this.urlOf(route, params, query);
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    // The client reads no YAML, so it errs on the side of sending once.
    const generatesNames = text?.includes("generateName") ?? false;
    const repeatable = isRepeatable(route, { ...query, generatesNames });
    const { retries = 3 } = this.options;
    const patientUntil = this.options.retries === undefined ? Date.now() + TAKEOVER_MS : 0;
    for (let mayHaveArrived = false, failures = 0; ; ) {
      let waitMs = FIRST_DELAY_MS * 2 ** failures;
      try {
        const response = await unlessStranded(this.attempt(route, url, text, signal));
        waitMs = Math.max(waitMs, Number(response.headers.get("Retry-After")) * 1000 || 0);
        return await this.read<T>(response, mayHaveArrived);
      } catch (error) {
        signal?.throwIfAborted();
        const failure =
          error instanceof ApiError || error instanceof NoAnswerError
            ? error
            : this.noAnswer(error);
        const cause = `${causeOf(failure)}`;
        const endsByItself = ["Takeover", "VersionSkew", "Shed"].includes(cause);
        failures = endsByItself && Date.now() < patientUntil ? 0 : failures + 1;
        // Cloudflare has tried an overloaded object five times already.
        const mayRepeat = repeatable ? cause !== "Overloaded" : isShed(failure) && !isWatch(route);
        if (!isPassing(failure) || !mayRepeat || failures > retries) throw failure;
        mayHaveArrived ||= !isShed(failure);
        waitMs = Math.max(Math.min(waitMs, LONGEST_DELAY_MS), retryAfterMs(failure));
      }
      await sleep(waitMs * (1 + Math.random() / 2), signal);
    }
  }

  /** An answer that is text, as it comes. Only its start has to be in time. */
  async *stream<Route extends RouteName>(
    route: Route,
    params: Params<Route>,
    { signal, ...query }: RequestOptions,
  ): AsyncGenerator<string> {
    const { timeoutMs = 10_000, fetch: send = fetch } = this.options;
    const over = new AbortController();
    const timer = setTimeout(() => over.abort(new DOMException("", "TimeoutError")), timeoutMs);
    try {
      const response = await send(this.urlOf(route, params, query), {
        headers: this.headers,
        redirect: "manual",
        signal: AbortSignal.any([over.signal, ...(signal ? [signal] : [])]),
      }).catch((error) => Promise.reject(this.noAnswer(error)));
      if (!response.ok) await this.read(response, false);
      clearTimeout(timer);
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      const cutOff = (cause: unknown): never => {
        throw new NoAnswerError(`the answer from ${this.base} was cut off`, { cause });
      };
      for (let piece = await reader?.read().catch(cutOff); piece && !piece.done; ) {
        yield piece.value;
        piece = await reader?.read().catch(cutOff);
      }
    } finally {
      clearTimeout(timer);
      over.abort();
    }
  }

  /** The pages of a list, to the last. */
  async *pages<Page extends List<unknown>, Route extends RouteName = RouteName>(
    route: Route,
    params: Params<Route>,
    options: RequestOptions = {},
  ): AsyncGenerator<Page> {
    let token: string | undefined;
    do {
      const next = { ...options, continue: token };
      const page: Page = await this.send(route, params, next);
      yield page;
      token = page.metadata.continue;
    } while (token);
  }

  private attempt(
    route: RouteName,
    url: string,
    body?: string,
    signal?: AbortSignal,
  ): Promise<Answer> {
    const { timeoutMs = 10_000, fetch: send = fetch } = this.options;
    const timeout = AbortSignal.timeout(timeoutMs);
    return send(url, {
      method: route.split(" ")[0],
      // So that the service begins no work for a call that has timed out in its queue.
      headers: { ...this.headers, Prefer: `wait=${Math.floor(timeoutMs / 1000)}` },
      body,
      // A redirect would turn a POST into a GET, whose answer would be misread.
      redirect: "manual",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
  }

  private async read<T>(response: Answer, afterRetry: boolean): Promise<T> {
    const text = await response.text();
    let body: { kind?: unknown } | null = null;
    try {
      body = JSON.parse(text);
    } catch {
      // Reported below, with the status.
    }
    if (body?.kind === "Status" && !response.ok) throw new ApiError(body as Status, afterRetry);
    if (typeof body?.kind === "string" && (response.ok || body.kind === "Decision"))
      return body as T;
    throw new NoAnswerError(`${this.base} answered ${response.status}, but not as Portledger does`);
  }

  private noAnswer(error: unknown): NoAnswerError {
    const { name, message, cause } = error as FetchFailure;
    const why = name === "TimeoutError" ? "timed out" : (cause?.code ?? cause?.message ?? message);
    return new NoAnswerError(`no answer from ${this.base}: ${why}`, { cause: error });
  }
}
