import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { ApiError, Client, NoAnswerError } from "../../client";
import { pollUntil } from "../../client/time";
import { EXIT, UsageError } from "../../host/errors";
import { fetchTrusting } from "../../host/fetch";
import { type Invitation, readInvitation } from "../../host/invitation";
import { SocketTable } from "../../host/sockets";
import { complain, print, tell } from "../../host/terminal";
import { nodeName } from "../../manifest/kubernetes/node";
import {
  certificateFiles,
  DROP_INS,
  ENVIRONMENT,
  environmentFile,
  KUBELET_PORT,
  PODS,
  settingsFiles,
  UNITS,
} from "./files";
import { Installation } from "./installation";
import { inspect } from "./machine";

interface JoinFlags {
  node?: string;
  root?: string;
  dryRun?: boolean;
}

const FIRST_REPORT_MS = 45_000;
/** Kubernetes' names for Node's, where they differ. */
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };

/** All is checked before the invitation is spent, and that before anything is written. */
export async function join(words: string[], flags: JoinFlags): Promise<number> {
  const invitation = readInvitation(words.join(""));
  const host = new Installation(flags.root);
  const { url, id } = invitation;
  const node = nameOf(invitation.node, flags.node, host.joined?.node);
  if (host.joined && (host.joined.url !== url || host.joined.node !== node))
    throw new UsageError(
      `this host has joined ${host.joined.url} as node ${host.joined.node}; run portledger leave first`,
    );
  const { machine, missing, warnings } = inspect(host.root);
  if (flags.root === undefined) missing.push(...(await lacksToStart(host)));
  for (const what of missing) complain("error", `this host lacks ${what}`);
  if (!machine || missing.length > 0) return nothingChanged();

  const certificates = await certificateFiles();
  const hasCertificates = certificates.every(({ path }) => /own|edited/.test(host.stateOf(path)));
  const files = [
    ...(hasCertificates ? [] : certificates),
    ...settingsFiles(machine, node, invitation),
  ];
  const earlier = host.token();
  const spends = host.joined?.invitation !== id || !earlier;
  const paths = [...(spends ? [ENVIRONMENT] : []), ...files.map(({ path }) => path)];
  const inTheWay = paths.filter(
    (path) =>
      host.stateOf(path) === "foreign" || (path === ENVIRONMENT && host.stateOf(path) === "edited"),
  );
  for (const path of inTheWay)
    complain(
      "error",
      `${host.at(path)} is in the way, and is not as portledger join wrote it; move it away`,
    );
  if (inTheWay.length > 0) return nothingChanged();
  for (const warning of warnings) complain("warning", warning);
  const changed = files.filter(({ path, text }) => {
    if (host.stateOf(path) !== "edited") return host.read(path) !== text;
    tell(`note: ${host.at(path)} has been edited, and stays as it is`);
    return false;
  });

  const units = Object.values(UNITS);
  if (flags.dryRun) {
    for (const path of [...(spends ? [ENVIRONMENT] : []), ...changed.map((each) => each.path)])
      print(`would write ${host.at(path)}`);
    if (flags.root === undefined) print(`would enable and start ${units.join(" and ")}`);
    print(`would join ${url} as node ${node} (dry run; the invitation was not tried)`);
    return EXIT.fine;
  }
  for (const path of [...paths, PODS]) host.requireWritable(path);
  const token = spends ? await redeem(invitation, node, earlier) : earlier;
  if (token !== earlier) changed.unshift(environmentFile(invitation, token));
  host.install({ url, node, invitation: id }, changed, [
    [PODS, 0o700],
    [DROP_INS, 0o755],
  ]);
  for (const { path } of changed) print(`wrote ${host.at(path)}`);
  if (flags.root !== undefined) {
    print(
      `node ${node} is set up in ${host.root}; start it there with systemctl enable --now ${units.join(" ")}`,
    );
    return EXIT.fine;
  }
  host.systemctl("daemon-reload");
  host.systemctl("enable", ...units);
  // No pod restarts with its kubelet.
  host.systemctl(changed.length > 0 ? "restart" : "start", ...units);
  await untilReported(clientFor(invitation, token), node);
  print(`node ${node} has joined ${url}`);
  return EXIT.fine;
}

function nothingChanged(): number {
  tell("nothing was changed, and the invitation is still good");
  return EXIT.failed;
}

function nameOf(
  invited: string | undefined,
  asked: string | undefined,
  earlier: string | undefined,
): string {
  if (invited && asked && asked.toLowerCase() !== invited)
    throw new UsageError(`the invitation is for node ${invited}, not for ${asked}`);
  const written = invited ?? asked ?? earlier ?? hostname();
  const { data } = nodeName.safeParse(written);
  if (data) return data;
  throw new UsageError(
    `${written} cannot name a node; pass --node with letters, digits and inner hyphens or dots`,
  );
}

async function lacksToStart(host: Installation): Promise<string[]> {
  if (process.platform !== "linux" || !existsSync("/run/systemd/system"))
    return [
      "a running systemd: with --root /, join writes the files, and you run the units' commands",
    ];
  if (/[\\/]_npx[\\/]/.test(`${process.argv[1]}`))
    return ["portledger itself, outside of npx's cache: install it with npm install --global"];
  const sockets = host.joined ? [] : await new SocketTable().listeners();
  return sockets.some(({ protocol, hostPort }) => protocol === "TCP" && hostPort === KUBELET_PORT)
    ? [
        `a free port ${KUBELET_PORT}: another kubelet runs, and two would remove each other's pods; if it is not needed, systemctl disable --now kubelet`,
      ]
    : [];
}

/** It trusts the invitation's authority, and no other. */
function clientFor({ url, authority }: Invitation, token: string): Client {
  return new Client({ url, token, fetch: fetchTrusting(authority?.toString()) });
}

async function redeem(
  invitation: Invitation,
  node: string,
  earlier: string | undefined,
): Promise<string> {
  const arch = ARCHITECTURES[process.arch] ?? process.arch;
  try {
    return (await clientFor(invitation, "none").join({ invitation: invitation.token, node, arch }))
      .token;
  } catch (error) {
    const code = error instanceof ApiError ? error.status.code : undefined;
    // The node that has the name is this very host.
    if (
      code === 409 &&
      earlier &&
      (await clientFor(invitation, earlier)
        .getNode(node)
        .catch(() => {}))
    )
      return earlier;
    if (code === 401)
      throw new UsageError(`${(error as Error).message}; portledger invite makes another`);
    if (!(error instanceof NoAnswerError)) throw error;
    const why = /CERT|SIGNATURE/.test(`${error.code}`)
      ? "its certificate is not the one that the invitation pins, so nothing was sent"
      : "if this host reaches the service by another address, pass that to portledger invite --url";
    throw new UsageError(`${error.message}; ${why}`);
  }
}

async function untilReported(client: Client, node: string): Promise<void> {
  const look = async (isLate: boolean): Promise<true | undefined> => {
    const { status } = await client.getNode(node).catch((error) => {
      if (!(error instanceof ApiError && error.status.code === 401)) throw error;
      throw new UsageError(`${error.message}; join with a new invitation`);
    });
    if (status.kubelet === "reported" && !status.silent) return true;
    if (!isLate) return undefined;
    throw new UsageError(
      `node ${node} is set up, but its kubelet has not been heard of${status.warnings?.[0] ? ` (${status.warnings[0]})` : ""}; see journalctl -u ${UNITS.kubelet} -u ${UNITS.agent}`,
    );
  };
  await pollUntil(look, { timeoutMs: FIRST_REPORT_MS });
}
