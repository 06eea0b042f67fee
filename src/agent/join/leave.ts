import { existsSync, readdirSync, rmSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { Client } from "../../client";
import { pollUntil } from "../../client/time";
import { abridge, printable } from "../../core/text";
import { EXIT, ifPossible, reasonOf, UsageError } from "../../host/errors";
import { fetchTrusting } from "../../host/fetch";
import { complain, print, tell } from "../../host/terminal";
import { FED_ANNOTATION, type OutFile, readOutFolder } from "../out-folder";
import { PodFiles } from "../pod-files";
import { podsWithProcesses } from "../pod-processes";
import { ENVIRONMENT, PODS, SERVICE_AUTHORITY, UNITS } from "./files";
import { Installation } from "./installation";

const DEFAULT_GRACE_SECONDS = 30;
/** Beyond the grace period, for the kubelet to notice and to clean up. */
const SLACK_SECONDS = 30;
/** A kubelet collects its garbage once a minute. */
const COLLECTION_SECONDS = 75;

export async function leave(flags: { root?: string; dryRun?: boolean }): Promise<number> {
  const host = new Installation(flags.root);
  if (!host.joined) {
    print("this host has not joined, so there is nothing to undo");
    return EXIT.fine;
  }
  const { url, node } = host.joined;
  const folder = host.at(PODS);
  const pods = (): Map<string, OutFile> =>
    existsSync(folder) ? readOutFolder(folder, FED_ANNOTATION) : new Map();
  const written = Object.keys(host.joined.files);
  const own = written.filter((path) => host.stateOf(path) === "own");
  if (flags.dryRun) {
    for (const name of pods().keys()) print(printable(`would stop pod ${name}`));
    for (const path of own) print(`would remove ${host.at(path)}`);
    print(`would delete node ${node} from ${url} (dry run)`);
    return EXIT.fine;
  }
  host.requireWritable(ENVIRONMENT);
  const isInstalled = (unit: string): boolean =>
    host.stateOf(`/etc/systemd/system/${unit}`) !== "absent";
  if (isInstalled(UNITS.agent)) host.systemctl("disable", "--now", UNITS.agent);
  // Containers outlive their kubelet, so it has to stop them first.
  const stopping = pods();
  if (stopping.size > 0 && isInstalled(UNITS.kubelet)) host.systemctl("start", UNITS.kubelet);
  for (const { path } of stopping.values()) rmSync(path);
  await untilStopped(stopping);
  await untilCollected(stopping, host.at("/var/log/pods"));
  if (isInstalled(UNITS.kubelet)) host.systemctl("disable", "--now", UNITS.kubelet);
  new PodFiles(folder).removeAll();

  const fault = await deleteNode(host, url, node);
  host.uninstall(own);
  host.systemctl("daemon-reload");
  for (const path of written.filter((each) => host.stateOf(each) === "edited"))
    tell(`note: ${host.at(path)} has been edited, and stays`);
  if (fault)
    complain(
      "warning",
      `the service was not told (${fault}); run portledger delete node ${node} --force`,
    );
  print(`node ${node} has left ${url}`);
  return EXIT.fine;
}

async function untilStopped(pods: ReadonlyMap<string, OutFile>): Promise<void> {
  if (pods.size === 0) return;
  tell(`stopping ${abridge([...pods.keys()], 10)}`);
  const graces = Array.from(pods.values(), ({ pod }) =>
    Number(pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS),
  );
  const look = async (isLate: boolean): Promise<true | undefined> => {
    const running = podsWithProcesses();
    const left = [...pods].filter(([, { pod }]) => running.has(pod.metadata.uid));
    if (left.length === 0 || !isLate) return left.length === 0 || undefined;
    throw new UsageError(
      `the kubelet has not stopped ${abridge(
        left.map(([name]) => name),
        5,
      )}; see journalctl -u ${UNITS.kubelet}, and run this again`,
    );
  };
  await pollUntil(look, { timeoutMs: 1000 * (Math.max(...graces) + SLACK_SECONDS) });
}

/** A stopped container still has its variables. The kubelet removes a pod's logs after its containers. */
async function untilCollected(pods: ReadonlyMap<string, OutFile>, logs: string): Promise<void> {
  const uids = new Set<unknown>(Array.from(pods.values(), ({ pod }) => pod.metadata.uid));
  const areGone = (): boolean =>
    !ifPossible(() => readdirSync(logs))?.some((name) => uids.has(name.split("_").at(-1)));
  if (areGone()) return;
  tell("waiting for the kubelet to remove their containers and logs, which takes up to a minute");
  await pollUntil(async (isLate) => areGone() || isLate || undefined, {
    timeoutMs: 1000 * COLLECTION_SECONDS,
  });
  if (!areGone())
    complain("warning", `stopped containers may remain, with their variables; see ${logs}`);
}

/** Returns why it could not. */
async function deleteNode(
  host: Installation,
  url: string,
  node: string,
): Promise<string | undefined> {
  const [token, ca] = [host.token(), host.read(SERVICE_AUTHORITY)];
  if (!token) return "this host has no token";
  const fetch = fetchTrusting(ca ? [ca, ...rootCertificates] : undefined);
  try {
    await new Client({ url, token, fetch }).leave(node);
    return undefined;
  } catch (error) {
    return reasonOf(error);
  }
}
