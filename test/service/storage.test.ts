import { describe, expect, test, vi } from "vitest";
import { LIMITS } from "../../src/core/limits";
import { Alarm } from "../../src/service/storage/alarm";
import { migrate, schemaVersion } from "../../src/service/storage/migrations";
import { newNode } from "../support/api";
import { list, pod, portClaim, times, workload } from "../support/pods";

const count = (node, from) =>
  node.inside((_, { storage }) => storage.sql.exec(`SELECT count(*) AS n FROM ${from}`).one().n);

describe("storage", () => {
  test("a grant writes three rows, however many ports it has", async () => {
    const node = newNode();
    await node.admit(pod("first"));
    expect(
      await node.rowsWritten(() =>
        node.admit(
          pod(
            "many",
            times(50, (i) => 80 + i),
          ),
        ),
      ),
    ).toBe(3);
    expect(
      await node.rowsWritten(() =>
        node.admit(portClaim("wide", { name: "rtp", hostPort: 49152, count: 16384 })),
      ),
    ).toBe(3);
  });

  test("a failed transaction leaves neither rows nor memory behind", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const run = (statement) => node.inside((_, { storage }) => void storage.sql.exec(statement));
    await run(
      "CREATE TRIGGER fault BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'disk trouble'); END",
    );
    const failed = await node.admit(pod("b", [81]));
    expect([failed.status, failed.headers.get("Retry-After")]).toEqual([503, "1"]);
    await run("DROP TRIGGER fault");
    expect((await node.admit(pod("c", [81]))).status).toBe(201);
    expect(await node.states()).toEqual(["a Granted", "c Granted"]);
  });

  test("data from a newer release is refused, and left as it is", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    await node.inside(
      (_, { storage }) => void storage.sql.exec("UPDATE schema_version SET version = 999"),
    );
    await node.restart();
    const { body } = await node.admit(pod("b", [81]));
    expect([body.code, body.message]).toEqual([503, expect.stringContaining("schema version 999")]);
    expect(await count(node, "pods")).toBe(1);
  });

  test("only the migrations that are missing run", async () => {
    const steps = [
      "CREATE TABLE t (a); INSERT INTO t VALUES (1)",
      "ALTER TABLE t ADD COLUMN b DEFAULT 2",
    ];
    const rows = await newNode().inside((_, { storage: { sql } }) => {
      migrate(sql, steps.slice(0, 1), 0);
      migrate(sql, steps, schemaVersion(sql, steps));
      return [schemaVersion(sql, steps), ...sql.exec("SELECT * FROM t")];
    });
    expect(rows).toEqual([2, { a: 1, b: 2 }]);
  });

  test("retention drops the oldest history, and never a live pod or a synced job that has finished", async () => {
    const node = newNode();
    await node.sync("git", [pod("job")]);
    await node.setPhase("job", "Succeeded");
    await node.admit(pod("holder", [80]));
    for (let batch = 0; batch < 3; batch++) {
      await node.admit(list(...times(3500, (i) => pod(`r${batch}-${i}`, [80]))));
      await node.restart();
    }
    expect([await count(node, "pods WHERE live = 0"), await count(node, "events")]).toEqual([
      LIMITS.pastPods + 1,
      LIMITS.events,
    ]);
    expect([(await node.get("r0-499")).code, (await node.get("r0-500")).kind]).toEqual([
      404,
      "Pod",
    ]);
    expect(await node.holders()).toEqual(["80/TCP holder"]);
    expect((await node.sync("git", [pod("job")])).result.state).toBe("Ended");
  });
});

describe("a node's limits", () => {
  test("past 20,000 pods the reason is OutOfpods, even for one that would wait", async () => {
    const node = newNode();
    for (let batch = 0; batch < 4; batch++) {
      expect(
        (await node.admit(workload("Deployment", `w${batch}`, [], { replicas: 5000 }))).status,
      ).toBe(201);
    }
    const { result } = await node.admit(pod("one-more"), "onReject=wait");
    expect(result).toMatchObject({ state: "Refused", reason: "OutOfpods" });
    expect(result.message).toContain("20001 pods; the limit is 20000");
  });

  test("a kubelet is never served more than it reads", async () => {
    const node = newNode();
    const big = (i) => pod(`p${i}`, [], { container: { args: ["x".repeat(1_000_000)] } });
    const reasons = [];
    for (let i = 0; i < 9; i++) reasons.push((await node.admit(big(i))).result.reason);
    expect(reasons).toEqual([...times(8, () => undefined), "OutOfpods"]);
  });

  test("the 65th source is an error", async () => {
    const node = newNode();
    for (let i = 0; i < 64; i++) await node.admit(pod(`p${i}`), `source=s${i}`);
    expect((await node.admit(pod("p64"), "source=s64")).body.message).toContain(
      "65 sources; the limit is 64",
    );
  });
});

test("an alarm that seems lost is set for now, and never put off", () => {
  const setAlarm = vi.fn();
  const alarm = Object.assign(new Alarm({ setAlarm }), { at: Date.now() - 60_000 });
  alarm.ringBy(Date.now() + 3_600_000);
  expect(setAlarm.mock.calls[0][0]).toBeLessThanOrEqual(Date.now());
});
