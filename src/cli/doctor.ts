// Checks this machine's way to the service, and then prints the service's own list of problems.

import { ApiError, Client, NoAnswerError, type Problem, type ProblemList } from "../client";
import { sleep } from "../client/time";
import { groupBy } from "../core/collections";
import { plural, printable, timestamp } from "../core/text";
import { connection } from "../host/connect";
import { EXIT, reasonOf } from "../host/errors";
import { paint, print, printJson } from "../host/terminal";
import { VERSION } from "../protocol/version";
import { adviceFor } from "./advice";
import { ago } from "./columns";

const STEPS = ["address", "certificate", "token", "clock", "version"] as const;

interface Check {
  name: (typeof STEPS)[number];
  ok: boolean;
  message: string;
  advice?: string;
}

const MOST_SKEW_SECONDS = 60;
/** For the service to look through its ledgers after a start. */
const UNCHECKED_MS = 30_000;
/** Of one reason, unless all are asked for. */
const MOST_SHOWN = 10;

export async function doctor(flags: {
  node?: string;
  all?: boolean;
  output: string;
}): Promise<number> {
  const { checks, list } = await examine(flags.node);
  const isWell = checks.every(({ ok }) => ok) && list?.items.length === 0;
  if (flags.output === "json")
    printJson({ kind: "ProblemList", ...list, checks, items: list?.items ?? null });
  else {
    for (const check of checks) printCheck(check);
    if (list) printProblems(list, flags.all ? Number.POSITIVE_INFINITY : MOST_SHOWN);
    else print("\nThe service could not be asked what else is wrong.");
  }
  return isWell ? EXIT.fine : EXIT.refused;
}

async function examine(node: string | undefined): Promise<{ checks: Check[]; list?: ProblemList }> {
  let url = "";
  try {
    const options = connection();
    url = options.url;
    const client = new Client({ ...options, retries: 1 });
    for (const end = Date.now() + UNCHECKED_MS; ; await sleep(1_000)) {
      const list = await client.problems({ node });
      const isEarly =
        list.items.length > 0 && list.items.every(({ reason }) => reason === "Unchecked");
      if (!isEarly || Date.now() > end)
        return { checks: [...wayTo(url), ...agreement(list)], list };
    }
  } catch (error) {
    const failed = failureOf(error, url);
    const passed = (url ? wayTo(url) : []).filter(
      ({ name }) => STEPS.indexOf(name) < STEPS.indexOf(failed.name),
    );
    return { checks: [...passed, failed] };
  }
}

function wayTo(url: string): Check[] {
  const certificate = url.startsWith("https:")
    ? "it is trusted"
    : "none, since the address is plain HTTP";
  return [
    { name: "address", ok: true, message: `${url} answers` },
    { name: "certificate", ok: true, message: certificate },
    { name: "token", ok: true, message: "it is accepted" },
  ];
}

function agreement({ metadata: { time, version } }: ProblemList): Check[] {
  const skew = Math.round((Date.now() - Date.parse(time)) / 1000);
  const isOff = Math.abs(skew) > MOST_SKEW_SECONDS;
  return [
    {
      ...{ name: "clock", ok: !isOff },
      message: isOff
        ? `it is ${timestamp(Date.now())} here, and ${time} at the service`
        : "it agrees with the service's",
      advice: isOff ? "set the clock that is wrong: reports and leases go by it" : undefined,
    },
    {
      ...{ name: "version", ok: true },
      message: version === VERSION ? version : `${VERSION} here, and ${version} at the service`,
    },
  ];
}

function failureOf(error: unknown, url: string): Check {
  const failed = { ok: false, message: reasonOf(error), advice: adviceFor(error) };
  const { code } = error instanceof ApiError ? error.status : {};
  const { origin = "", pathname = "/" } = code === 404 ? new URL(url) : {};
  if (pathname !== "/")
    return {
      ...{ name: "address", ok: false, message: `${url} has no /v1/problems` },
      advice: `set PORTLEDGER_URL to ${origin}, unless the service is under that path and needs an upgrade`,
    };
  if (code === 404)
    return {
      ...{
        name: "version",
        ok: false,
        message: `the service is older than this command (${VERSION}), and lists no problems`,
      },
      advice: "upgrade the service",
    };
  if (!url && /set PORTLEDGER_TOKEN/.test(failed.message))
    return {
      name: "token",
      ...failed,
      advice: "or, if your own `portledger serve` was there, start it again",
    };
  if (code === 401 || code === 403) return { name: "token", ...failed };
  const isUntrusted = error instanceof NoAnswerError && /CERT|SIGNATURE/.test(`${error.code}`);
  return { name: isUntrusted ? "certificate" : "address", ...failed };
}

function printCheck({ name, ok, message, advice }: Check): void {
  const verdict = ok ? paint("green", "ok    ") : paint("red", "FAILED");
  print(`${verdict} ${name}: ${printable(message)}`);
  if (advice) print(`       Next: ${advice}`);
}

function printProblems({ items, metadata: { total } }: ProblemList, most: number): void {
  for (const [reason, alike] of groupBy(items, (each) => each.reason)) {
    alike.slice(0, most).forEach(printProblem);
    if (alike.length > most)
      print(`\nand ${alike.length - most} more of ${reason}; --all lists them`);
  }
  print(total === 0 ? "\nNothing needs attention." : `\n${plural(total, "problem")} found.`);
}

function printProblem({ severity, reason, since, message, advice }: Problem): void {
  print(
    `\n${paint(severity === "critical" ? "red" : "yellow", `${severity}: ${reason}`)}, for ${ago(since)}`,
  );
  print(`  ${printable(message)}\n  Next: ${printable(advice)}`);
}
