import type { VNode } from "preact";
import { plural } from "../core/text";
import type { StoredNode } from "../protocol/schemas";
import { labelTexts, statusOfNode } from "../protocol/wording";
import { Badges, NodeLink, PoolUse, Section, Table } from "./parts";
import { naturally } from "./search";

/** Those that are not ready come first. */
export function NodeTable({ nodes }: { nodes: StoredNode[] }): VNode {
  const isReady = (node: StoredNode): number => Number(statusOfNode(node).includes("Ready"));
  return (
    <Section title={plural(nodes.length, "node")}>
      <Table
        name="nodes"
        items={nodes.toSorted(
          (a, b) => isReady(a) - isReady(b) || naturally(a.metadata.name, b.metadata.name),
        )}
        keyOf={({ metadata }) => metadata.name}
        empty="No nodes yet. One appears with its first pod or report: try portledger agent --once."
        columns={{
          Node: ({ metadata }) => <NodeLink name={metadata.name} />,
          Status: (node) => <Badges states={statusOfNode(node)} />,
          Pods: ({ status: { pods } }) =>
            `${pods?.holding ?? 0}${pods?.waiting ? `, and ${pods.waiting} waiting` : ""}`,
          Pools: ({ metadata, status }) =>
            status.pools?.map((pool) => (
              <PoolUse key={pool.name} pool={pool} node={metadata.name} />
            )),
          Labels: (node) => labelTexts(node).join(", "),
        }}
      />
    </Section>
  );
}
