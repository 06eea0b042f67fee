import {
  collect,
  type HeldPort,
  type LedgerEvent,
  type StoredNode,
  type StoredPod,
} from "../client";
import { sleep } from "../client/transport";
import { keyOf } from "../core/pod/record";
import { describeClaim, describeClaims, rangeOf } from "../core/ports/claim";
import { age, holderName } from "../wire/wording";
import { badge, type Child, h, note, section, table, update } from "./dom";
import { badges, labelTexts } from "./fleet";
import { keepLoaded, type Page } from "./page";
import { portMap } from "./port-map";

const LATEST_EVENTS = 50;

export function showNode(page: Page, name: string): void {
  const { client, signal } = page;
  const [heading, banner, body, events] = [
    h("div", {}, h("h1", {}, name)),
    h("div"),
    h("div"),
    h("div"),
  ];
  const search = h("input", { type: "search", placeholder: "web or 8080" });
  const filter = h("label", { hidden: "" }, "Search by pod or port", search);
  update(page.root, heading, banner, filter, body, events);

  let draw = (): void => {};
  let watching = false;
  search.addEventListener("input", () => draw());
  const refresh = keepLoaded(page, banner, async () => {
    const [node, pods, held] = await Promise.all([
      client.getNode(name, { signal }),
      collect(client.pods(name, { signal })),
      collect(client.ports(name, { signal })),
    ]);
    const warnings = (node.status.warnings ?? []).map((warning) =>
      h("p", { class: "warning" }, warning),
    );
    update(
      heading,
      h("h1", {}, `${name} `, ...badges(node)),
      note(facts(node).join(" · ")),
      ...warnings,
    );
    filter.removeAttribute("hidden");
    draw = (): void => update(body, ...sections(node, pods, held, search.value.trim()));
    draw();
    if (!watching) void followEvents(page, name, events, () => refresh());
    watching = true;
  });
}

function facts(node: StoredNode): string[] {
  const { reporters = [], quarantinedUntil } = node.status;
  const heard = reporters.map(
    ({ name, observedAt }) => `${name} reported ${age(observedAt, Date.now())} ago`,
  );
  return [
    ...labelTexts(node),
    ...(heard.length > 0 ? heard : ["no agent reports"]),
    ...(quarantinedUntil ? [`quarantined until ${quarantinedUntil}`] : []),
  ];
}

function sections(node: StoredNode, all: StoredPod[], held: HeldPort[], query: string): Child[] {
  const matches = (name: string, ports: StoredPod["status"]["ports"]): boolean =>
    name.includes(query) ||
    ports.map(rangeOf).some(({ first, last }) => first <= Number(query) && Number(query) <= last);
  const pods = all.filter(({ metadata, status }) => matches(keyOf(metadata), status.ports));
  const isTroubled = ({ status }: StoredPod): boolean =>
    status.state === "Refused" ||
    status.state === "Waiting" ||
    status.phase === "Failed" ||
    status.warnings !== undefined;
  const podColumns = {
    Pod: ({ metadata }: StoredPod) => keyOf(metadata),
    State: ({ status }: StoredPod) => badge(status.state),
    Ports: ({ status }: StoredPod) => status.ports.length > 0 && describeClaims(status.ports),
  };
  const troubled = pods
    .filter(isTroubled)
    .sort((a, b) => Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion));
  return [
    troubled.length > 0 &&
      section(
        "Refused, waiting or failed",
        table(troubled, "None.", {
          ...podColumns,
          Why: ({ status }) => [
            status.reason && h("b", {}, `${status.reason} `),
            status.message ?? status.warnings?.[0],
          ],
        }),
      ),
    section(
      "Ports",
      portMap(node, held),
      table(
        held.filter((each) => matches(holderName(each.holder), [each])),
        query ? "None matches." : "Every port is free.",
        {
          Port: describeClaim,
          Holder: ({ holder }) => holderName(holder),
          Kind: ({ holder }) => (holder.source ? `Pod, source ${holder.source}` : holder.kind),
          Until: ({ holder }) => holder.expiresAt && new Date(holder.expiresAt).toLocaleString(),
        },
      ),
    ),
    section(
      "Pods",
      table(
        pods.filter((pod) => !isTroubled(pod)),
        query ? "None matches." : "No pods yet.",
        {
          ...podColumns,
          Source: ({ status }) => status.source,
          Age: ({ metadata }) => age(metadata.creationTimestamp, Date.now()),
        },
      ),
    ),
  ];
}

async function followEvents(
  { client, signal }: Page,
  node: string,
  root: HTMLElement,
  onEvent: () => void,
): Promise<void> {
  let latest: LedgerEvent[] = [];
  const draw = (live: boolean): void =>
    update(
      root,
      section(
        `Events (${live ? "live" : "connecting"})`,
        table(latest.toReversed(), "None yet.", {
          Time: ({ lastTimestamp }) =>
            new Date(lastTimestamp).toLocaleString(undefined, {
              dateStyle: "short",
              timeStyle: "medium",
            }),
          Reason: ({ type, reason, count }) =>
            h(
              "span",
              { class: type === "Warning" ? "warning" : "" },
              count > 1 ? `${reason} ×${count}` : reason,
            ),
          Message: ({ message }) => message,
        }),
      ),
    );
  while (!signal.aborted) {
    try {
      const revision = await client.revision(node, { signal });
      latest = (
        await collect(client.events(node, { since: Math.max(0, revision - 1_000), signal }))
      ).slice(-LATEST_EVENTS);
      draw(false);
      const since = Math.max(revision, latest.at(-1)?.revision ?? 0);
      for await (const event of client.watch(node, { since, signal, onConnection: draw })) {
        // A folded event comes again with a higher count.
        const isRepeat = (old: LedgerEvent): boolean =>
          event.count > old.count &&
          old.reason === event.reason &&
          old.firstTimestamp === event.firstTimestamp &&
          old.message === event.message;
        latest = [...latest.filter((old) => !isRepeat(old)), event].slice(-LATEST_EVENTS);
        draw(true);
        onEvent();
      }
    } catch {
      // The page's own loading says what is wrong.
      draw(false);
      await sleep(5_000, signal);
    }
  }
}
