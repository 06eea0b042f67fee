import { expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { expectDescribed } from "../support/openapi";
import { list, pod, portClaim } from "../support/pods";

test("metrics count decisions, waiters, pool use and quarantined nodes", async () => {
  const node = newNode("measured");
  await node.admit(
    list(pod("a", [80]), pod("b", [80]), portClaim("c", { name: "x", count: 5 })),
    "onReject=wait",
  );
  for (const name of ["x", "y", "z"]) {
    await node.admit(pod(name));
    await node.call("PUT", `/pods/default/${name}/status`, {
      status: { phase: "Failed", reason: "OutOfcpu" },
    });
  }
  await node.set({ spec: { portPools: { games: "7000-7099" } } });
  const { text, headers } = await api("GET", "/v1/metrics");
  expect(headers.get("Content-Type")).toContain("version=0.0.4");
  const lines = text.trimEnd().split("\n");
  expect(lines).toEqual(
    expect.arrayContaining([
      "portledger_quarantined_nodes 1",
      "# TYPE portledger_decisions_total counter",
      'portledger_decisions_total{node="measured",reason="Granted"} 5',
      'portledger_decisions_total{node="measured",reason="HostPortConflict"} 1',
      'portledger_waiters{node="measured"} 1',
      'portledger_pool_used_ports{node="measured",pool="default"} 5',
      'portledger_pool_ports{node="measured",pool="games"} 100',
    ]),
  );
  for (const line of lines)
    expect(line).toMatch(/^(# (HELP|TYPE) \w+ .+|\w+(\{(\w+="[^"]*",?)+\})? [\d.]+)$/);
});

test("the check of answers against /openapi.json can fail", () => {
  const answer = (status, body) => () =>
    expectDescribed("POST", "http://x/v1/nodes/a/pods", status, body);
  const decision = { kind: "Decision", admitted: true, warnings: [], results: [] };
  expect(answer(201, decision)).not.toThrow();
  expect(answer(201, { ...decision, results: [{ name: "a" }] })).toThrow();
  expect(answer(204, decision)).toThrow();
});
