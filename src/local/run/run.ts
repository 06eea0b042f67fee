// `portledger run`: a command, with ports of its own for as long as it runs.

import { rmSync } from "node:fs";
import { basename } from "node:path";
import type { Client } from "../../client/client";
import { isGone } from "../../client/errors";
import { keepRenewing } from "../../client/lease";
import type { PortRequest } from "../../client/manifests";
import type { PodVersion } from "../../client/refs";
import { describeRange, isWildcard, meetsAny, portVariable, rangeOf } from "../../core/ports/claim";
import type { Claim } from "../../core/values";
import { EXIT, ifPossible, reasonOf, UsageError } from "../../host/errors";
import { checkoutOf } from "../../host/git";
import { authorityOf } from "../../host/listen";
import { localServices } from "../../host/local-service";
import { connectOrStart } from "../../host/private-service";
import { hasEnded, thisProcess } from "../../host/processes";
import { readState } from "../../host/state";
import { complain, tell } from "../../host/terminal";
import { toLabel } from "../../manifest/compose/names";
import { acquire, type ClaimMaker } from "../acquire";
import { checkoutVariables } from "../env";
import { exportMark, undoExports } from "../exports";
import { isThisMachine, Machine, type Survey, thisNodeName } from "../machine";
import { OWNER_ANNOTATION, type Owner } from "../owner";
import { type ClaimFlags, madeUpName, parseRequest } from "../request";
import { type Child, startChild } from "./child";
import { fileOfRun, homeOf, type Run, remember } from "./memory";
import { withPortFlag } from "./port-flag";

type RunFlags = ClaimFlags & { name?: string; ttl: number; env?: string };

/** A share of the lease, of which a quarter is left when it is given up. */
const KILL_AFTER = 0.15;

export async function run(command: string[], flags: RunFlags): Promise<number> {
  const { node, env: variable = flags.port ? undefined : "PORT" } = flags;
  if (variable !== undefined && !/^[A-Za-z_]\w*$/.test(variable))
    throw new UsageError(`--env ${variable}: expected the name of a variable, such as HTTP_PORT`);
  const requests = (flags.port ?? ["http"]).map((text) => parseRequest(text, flags.pool));
  undoExports();
  const connection = await connectOrStart();
  const { client, isPrivate } = connection;
  const ofCheckout = await checkoutVariables(connection).catch((error) => {
    // Elsewhere the files' own ports are right, and Docker may well be off.
    if (checkoutOf(process.cwd())?.worktree)
      complain(
        "warning",
        `the command does not get this checkout's Compose ports: ${reasonOf(error)}`,
      );
    return {};
  });
  // The command runs here, whatever the node is called, unless an agent says that the node is elsewhere.
  const machine =
    (await isThisMachine(client, node)) === false ? undefined : new Machine(client, node);
  const folder = homeOf(process.cwd());
  const file = fileOfRun(folder, command, requests, node);
  const earlier = readState<Run>(file);
  // The private service needs no lease, since it is only asked by commands that see this process.
  const ttl = isPrivate ? undefined : flags.ttl;
  const owner = { folder, command: titleOf(command), process: thisProcess() };
  const acquired = await acquire(
    client,
    machine,
    { ...flags, ttl },
    claimMaker(owner, requests, earlier?.ports, flags.name),
  );
  if (typeof acquired === "number") return acquired;
  const { pod, result } = acquired;
  if (!result.admitted) return EXIT.refused;

  // A twin must not make the first one forget its port.
  const latest = readState<Run>(file);
  const own = latest && !hasEnded(latest.process) ? fileOfRun(file, process.pid) : file;
  ifPossible(() => remember(own, { ...owner, command: command.join(" "), ports: result.ports }));
  const first = result.ports.find(({ name }) => name === requests[0]?.name)?.hostPort ?? 0;
  if (!flags.port || node === thisNodeName())
    for (const port of result.ports) tell(addressOf(port));
  const child = startChild(flags.port || flags.env ? command : withPortFlag(command, first), {
    ...process.env,
    ...exportMark(ofCheckout),
    ...Object.fromEntries(
      result.ports.map(({ name = "", hostPort }) => [portVariable(name), `${hostPort}`]),
    ),
    ...(variable && { [variable]: `${first}` }),
    PORTLEDGER_NODE: result.node,
    PORTLEDGER_ADDRESS: result.address,
  });
  try {
    return await (ttl ? whileLeased(child, client, pod, ttl) : child.exited);
  } finally {
    if (own !== file) rmSync(own, { force: true });
    // A private service that has ended is not started for this, since the next command sees to it.
    if (!isPrivate || localServices().length > 0)
      await client.deletePod(pod, { signal: AbortSignal.timeout(2_000) }).catch((error) => {
        if (ttl && !isGone(error))
          complain(
            "warning",
            `could not release ${pod.name}, so its lease will lapse: ${reasonOf(error)}`,
          );
      });
  }
}

/** For others to see, so without arguments, which may be secrets. */
function titleOf([program = "", ...args]: readonly string[]): string {
  const end = args.findIndex((word) => !/^\w[\w:./-]{0,31}$/.test(word) || word.includes("//"));
  return [basename(program), ...args.slice(0, end < 0 ? 2 : Math.min(end, 2))].join(" ");
}

function claimMaker(
  owner: Owner,
  requests: readonly PortRequest[],
  earlier: readonly Claim[] = [],
  given?: string,
): ClaimMaker {
  const plain = toLabel(`${basename(owner.folder).slice(0, 24)} ${owner.command}`) || "run";
  const unique = madeUpName(plain.slice(0, 50));
  const again = (request: PortRequest, { listeners, pods }: Survey): PortRequest => {
    const had = request.hostPort ? [] : earlier.filter(({ name }) => name === request.name);
    const taken = [
      ...listeners.map(({ socket }) => socket),
      ...pods.flatMap(({ status }) => status.ports),
    ];
    return had[0] && !meetsAny(taken, had)
      ? { ...request, pool: describeRange(rangeOf(had[0])) }
      : request;
  };
  return (survey, reasons) => {
    const isFree =
      !reasons.has("AlreadyExists") &&
      survey?.pods.every(({ metadata }) => metadata.name !== plain);
    const mayRepeat = survey && !reasons.has("PortRangeExhausted");
    return {
      kind: "PortClaim",
      metadata: {
        name: given ?? (isFree ? plain : unique),
        annotations: { [OWNER_ANNOTATION]: JSON.stringify(owner) },
      },
      spec: { ports: mayRepeat ? requests.map((each) => again(each, survey)) : requests },
    };
  };
}

function addressOf(port: Claim): string {
  const host = isWildcard(port.hostIP) ? "localhost" : port.hostIP;
  const isWeb = port.protocol === "TCP" && /^(http|web)/.test(`${port.name}`);
  return `portledger: ${port.name} is at ${isWeb ? `http://${authorityOf(host, port.hostPort)}` : `${authorityOf(host, port.hostPort)}/${port.protocol.toLowerCase()}`}`;
}

async function whileLeased(
  child: Child,
  client: Client,
  pod: PodVersion,
  ttl: number,
): Promise<number> {
  const ended = new AbortController();
  const exited = child.exited.finally(() => ended.abort());
  const why = await keepRenewing(client, pod, ttl, performance.now(), ended.signal);
  if (ended.signal.aborted) return exited;
  complain("error", `stopping the command: could not renew the lease of ${pod.name}: ${why}`);
  child.signal("SIGTERM");
  const timer = setTimeout(
    () => child.signal("SIGKILL"),
    Math.min(ttl * 1000 * KILL_AFTER, 10_000),
  );
  await exited;
  clearTimeout(timer);
  return EXIT.failed;
}
