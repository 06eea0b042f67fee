import type { Status } from "../core/values";
import type { List } from "../protocol/schemas";

export interface ClientOptions {
  url: string;
  token: string;
  /** For each attempt. Default 10 s. */
  timeoutMs?: number;
  /** Further attempts, where one is safe. By default 3, or as many as it takes to wait out a takeover in a cluster. */
  retries?: number;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface Call extends CallOptions {
  method: string;
  path: string;
  query?: Query;
  body?: string | object;
  /** Whether it does no harm to send it again when the first may have arrived. */
  repeatable: boolean;
}

/** The service answered with an error. */
export class ApiError extends Error {
  constructor(
    readonly status: Status,
    /** An earlier attempt went unanswered, and may have taken effect. */
    readonly afterRetry = false,
  ) {
    super(status.message);
  }
}

/** No usable answer came, so a write may or may not have taken effect. */
export class NoAnswerError extends Error {
  /** The system's code for why, such as `ECONNREFUSED`, if it gave one. */
  get code(): string | undefined {
    return Object(this.cause).cause?.code;
  }
}

/** Whether the version that a call named no longer exists, or has given way to a successor. */
export function isGone(error: unknown): error is ApiError {
  return error instanceof ApiError && (error.status.code === 404 || error.status.code === 409);
}

/** Whether another try may do better. */
export function isPassing(error: unknown): boolean {
  return error instanceof NoAnswerError || (error instanceof ApiError && error.status.code === 503);
}

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 5_000;
/** A dead instance's lease ends after 20 s. */
const TAKEOVER_MS = 40_000;

/** The first cause of an error that the service has answered with. */
export function causeOf(error: unknown): string | undefined {
  return error instanceof ApiError ? error.status.details?.causes[0]?.reason : undefined;
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", wake);
  });
}

const waiting = new Set<(error: Error) => void>();

function strand(): void {
  for (const reject of waiting) reject(new Error("the connection was closed"));
}

/**
 * Node's `fetch` never settles if its first connection is closed at once, and the program then
 * ends without a word. So whatever is still open when Node has nothing left to do has failed.
 */
function unlessStranded<T>(answer: Promise<T>): Promise<T> {
  const { process } = Object(globalThis);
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

  urlOf(path: string, query: Query = {}): string {
    const given = Object.entries(query).flatMap(([key, value]): [string, string][] =>
      value === undefined ? [] : [[key, `${value}`]],
    );
    return `${this.base}${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
  }

  get headers(): Record<string, string> {
    return { Authorization: `Bearer ${this.options.token.trim()}` };
  }

  /** A refusal is an answer like any other; only errors throw. */
  async send<T>(call: Call): Promise<T> {
    const { retries = 3 } = this.options;
    const patientUntil = this.options.retries === undefined ? Date.now() + TAKEOVER_MS : 0;
    for (let attempt = 0, failures = 0; ; attempt++) {
      let waitMs = FIRST_DELAY_MS * 2 ** failures;
      try {
        const response = await unlessStranded(this.attempt(call));
        waitMs = Math.max(waitMs, Number(response.headers.get("Retry-After")) * 1000 || 0);
        return await this.read<T>(response, attempt > 0);
      } catch (error) {
        call.signal?.throwIfAborted();
        const failure =
          error instanceof ApiError || error instanceof NoAnswerError
            ? error
            : this.noAnswer(error);

        failures = causeOf(failure) === "Takeover" && Date.now() < patientUntil ? 0 : failures + 1;
        if (!isPassing(failure) || !call.repeatable || failures > retries) throw failure;
      }
      await sleep(Math.min(waitMs, LONGEST_DELAY_MS) * (1 + Math.random() / 2), call.signal);
    }
  }

  /** The pages of a list, to the last. */
  async *pages<Page extends List<unknown>>(
    path: string,
    query: Query,
    signal?: AbortSignal,
  ): AsyncGenerator<Page> {
    let token: string | undefined;
    do {
      const next = { ...query, continue: token };
      const page = await this.send<Page>({
        method: "GET",
        path,
        query: next,
        signal,
        repeatable: true,
      });
      yield page;
      token = page.metadata.continue;
    } while (token);
  }

  private attempt({ method, path, query, body, signal }: Call): Promise<Response> {
    const { timeoutMs = 10_000, fetch: send = fetch } = this.options;
    const timeout = AbortSignal.timeout(timeoutMs);
    return send(this.urlOf(path, query), {
      method,
      headers: this.headers,
      body: typeof body === "object" ? JSON.stringify(body) : body,
      // A redirect would turn a POST into a GET, whose answer would be misread.
      redirect: "manual",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
  }

  private async read<T>(response: Response, afterRetry: boolean): Promise<T> {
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
    const { name, message, cause } = Object(error);
    const why = name === "TimeoutError" ? "timed out" : (cause?.code ?? cause?.message ?? message);
    return new NoAnswerError(`no answer from ${this.base}: ${why}`, { cause: error });
  }
}
