// The answer to "is anything wrong?".
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { keyOf } from "../core/pod/record";
import { plural } from "../core/text";
import type { RefusalList, StoredNode, StoredWorkload } from "../protocol/schemas";
import { rolloutOf } from "../protocol/wording";
import { href } from "./address";
import { IsOld } from "./live";
import { isFull, Section } from "./parts";
import { refusalLink, Unanswered } from "./refusals";

export interface Overview {
  nodes: StoredNode[];
  workloads: StoredWorkload[];
  /** Of the last hour. */
  refusals: RefusalList;
}

type Link = [text: string, address: string];

export function Attention({ nodes, workloads, refusals }: Overview): VNode {
  const toNode = ({ metadata: { name } }: StoredNode, q?: string): Link => [
    name,
    href(`/nodes/${name}`, { q }),
  ];
  const queues = nodes.filter(({ status }) => status.pods?.waiting);
  const waiters = queues.reduce((sum, { status }) => sum + (status.pods?.waiting ?? 0), 0);
  const stuck = workloads.filter((each) => rolloutOf(each).word === "Stuck");
  const silent = nodes.filter(({ status }) => status.silent);
  const quarantined = nodes.filter(({ status }) => status.quarantinedUntil);
  const full = nodes.flatMap((node) =>
    (node.status.pools ?? [])
      .filter(isFull)
      .map(({ name }): Link => [`${name} on ${node.metadata.name}`, toNode(node, name)[1]]),
  );
  const concerns: [...Link, Link[]][] = [
    [
      `${refusals.more ? "Over " : ""}${plural(refusals.items.length, "refusal")} in the last hour`,
      href("/refusals", { state: "Refused" }),
      refusals.items.map((each) => [
        `${keyOf(each)}${each.node ? ` on ${each.node}` : ""}`,
        refusalLink(each),
      ]),
    ],
    [
      plural(waiters, "waiting pod"),
      href("/refusals", { state: "Waiting" }),
      queues.map((node) => toNode(node, "waiting")),
    ],
    [
      plural(stuck.length, "stuck workload"),
      href("/workloads", { q: "stuck" }),
      stuck.map(({ metadata }) => [keyOf(metadata), href("/workloads", { q: keyOf(metadata) })]),
    ],
    [
      plural(silent.length, "silent node"),
      href("/", { q: "silent" }),
      silent.map((node) => toNode(node)),
    ],
    [
      plural(quarantined.length, "quarantined node"),
      href("/", { q: "quarantined" }),
      quarantined.map((node) => toNode(node)),
    ],
    [plural(full.length, "full pool"), href("/", { q: "full" }), full],
  ];
  const open = concerns.filter(([, , links]) => links.length > 0);
  const calm = open.length + refusals.unanswered.length === 0;
  const wasOrIs = useContext(IsOld) ? "needed" : "needs";
  return (
    <Section title={calm ? `Nothing ${wasOrIs} attention` : `What ${wasOrIs} attention`}>
      {calm && (
        <p class="soft">
          No refusal in the last hour, no waiting pod, no stuck workload, no silent node and no full
          pool.
        </p>
      )}
      <Unanswered list={refusals} />
      <div class="tiles">
        {open.map(([title, address, links]) => (
          <div key={address} class="tile">
            <a class="count" href={address}>
              {title}
            </a>
            {links.slice(0, 3).map(([text, target]) => (
              <a key={text} class="example" href={target}>
                {text}
              </a>
            ))}
            {links.length > 3 && <span class="soft">and more</span>}
          </div>
        ))}
      </div>
    </Section>
  );
}
