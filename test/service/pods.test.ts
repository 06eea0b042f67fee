import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { list, pod, times } from "../support/pods";

describe("a pod's life", () => {
  test("a deleted pod keeps its port until its host lets go", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    expect((await node.setPhase("a", "Running")).body.status).toMatchObject({
      phase: "Running",
      state: "Running",
    });
    const { body } = await node.delete("a");
    expect([body.status.state, typeof body.metadata.deletionTimestamp]).toEqual([
      "Terminating",
      "string",
    ]);
    await node.restart();
    expect((await node.admit(pod("b", [80]))).result.conflicts[0].holder.state).toBe("Terminating");
    await node.setPhase("a", "Succeeded");
    expect((await node.get("a")).code).toBe(404);
    expect((await node.admit(pod("b", [80]))).status).toBe(201);
  });

  test("force frees the port of a silent host's pod", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    await node.setPhase("a", "Running");
    await node.delete("a");
    await node.delete("a", "force=true");
    expect(await node.holders()).toEqual([]);
  });

  test("a successor overlaps its stopping predecessor, and nobody else does", async () => {
    const node = newNode();
    const old = (await node.admit(pod("a", [80, 81]))).result.uid;
    await node.setPhase("a", "Running");
    await node.admit(pod("a", [80]), "replace=true");
    expect(await node.states()).toEqual(["a Granted", "a Terminating"]);
    expect((await node.admit(pod("b", [81]))).status).toBe(409);
    await node.setPhase("a", "Failed", old);
    expect(await node.holders()).toEqual(["80/TCP a"]);
    expect((await node.get("a")).status.state).toBe("Granted");
  });

  test("another source gets a stopping pod's name, but not its port", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    await node.setPhase("a", "Running");
    await node.delete("a");
    expect((await node.admit(pod("a", [80]), "source=other")).result.reason).toBe(
      "HostPortConflict",
    );
    expect((await node.admit(pod("a", [80]))).status).toBe(201);
  });

  test("a finished pod frees its port, stays listed, and is not revived", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("refused", [80])));
    await node.call("PUT", "/pods/default/a/status", {
      spec: { nodeName: "other" },
      status: { phase: "Failed", reason: "OOMKilled" },
    });
    expect(await node.get("a")).toMatchObject({
      spec: { nodeName: node.name },
      status: { phase: "Failed", reason: "OOMKilled" },
    });
    expect((await node.setPhase("a", "Running")).status).toBe(409);
    expect((await node.setPhase("refused", "Running")).status).toBe(409);
    expect(await node.holders()).toEqual([]);
  });

  test("a late delete or status cannot touch a successor", async () => {
    const node = newNode();
    const { uid } = (await node.admit(pod("a", [80]))).result;
    await node.delete("a", `uid=${uid}`);
    await node.admit(pod("a", [80]));
    expect((await node.delete("a", `uid=${uid}`)).body.reason).toBe("Conflict");
    expect((await node.setPhase("a", "Failed", uid)).body.reason).toBe("Conflict");
    expect((await node.call("DELETE", "/pods/default/a", { preconditions: { uid } })).status).toBe(
      400,
    );
    expect(await node.holders()).toEqual(["80/TCP a"]);
  });

  test("the same status again writes nothing", async () => {
    const node = newNode();
    await node.admit(pod("a"));
    const { body } = await node.setPhase("a", "Running");
    expect(await node.rowsWritten(() => node.call("PUT", "/pods/default/a/status", body))).toBe(0);
  });
});

describe("PUT", () => {
  test("creates only when asked to", async () => {
    const node = newNode();
    expect((await node.call("PUT", "/pods/default/a", pod("a", [80]))).status).toBe(404);
    expect((await node.call("GET", "")).status).toBe(404);
    const { status, body } = await node.call("PUT", "/pods/default/a?create=true", pod("a", [80]));
    expect([status, body.kind, body.spec.nodeName]).toEqual([201, "Pod", node.name]);
  });

  test("takes back what GET gave, unchanged; then holds to its preconditions", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const stored = await node.get("a");
    expect((await node.call("PUT", "/pods/default/a", stored)).body).toEqual(stored);
    stored.spec.containers[0].image = "app:2";
    const changed = await node.call("PUT", "/pods/default/a", stored);
    expect(changed.status).toBe(200);
    for (const field of ["uid", "resourceVersion"]) {
      expect(changed.body.metadata[field]).not.toBe(stored.metadata[field]);
      const stale = pod("a", [81], { metadata: { [field]: stored.metadata[field] } });
      expect((await node.call("PUT", "/pods/default/a", stale)).body.reason).toBe("Conflict");
    }
  });

  test("a refused change leaves the old version", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [81])));
    const { status, body } = await node.call("PUT", "/pods/default/a", pod("a", [81]));
    expect([status, body.kind]).toEqual([409, "Decision"]);
    expect(await node.states()).toEqual(["a Granted", "b Granted"]);
  });

  test("refuses a body about another pod", async () => {
    expect((await newNode().call("PUT", "/pods/default/a?create=true", pod("b"))).status).toBe(400);
  });
});

describe("lists", () => {
  test.each(["pods", "ports", "events"])(
    "%s come in pages that miss and repeat nothing",
    async (what) => {
      const node = newNode();
      await node.admit(
        list(
          ...times(23, (i) =>
            pod(`p${i}`, [80 + (i % 9), `${80 + (i % 9)}/UDP`], {
              metadata: { namespace: `n${i % 3}` },
            }),
          ),
        ),
      );
      const paged = [];
      for (let token = ""; token !== undefined; ) {
        const { body } = await node.call("GET", `/${what}?limit=5&continue=${token}`);
        expect(body.items.length).toBeLessThanOrEqual(5);
        paged.push(...body.items);
        token = body.metadata.continue;
      }
      expect(paged.length).toBeGreaterThan(15);
      expect(paged).toEqual((await node.call("GET", `/${what}`)).body.items);
      expect((await node.call("GET", `/${what}?continue=nonsense`)).status).toBe(400);
    },
  );

  test("a repeat of a folded event shows after `since`", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [80]), pod("c", [81])));
    const since = await node.revision();
    await node.admit(pod("b", [80]));
    expect(await node.events(`since=${since}`)).toMatchObject([
      { reason: "HostPortConflict", count: 2 },
    ]);
  });
});

describe("nodes", () => {
  test.each(["", "/pods", "/ports", "/events", "/pods/default/a"])(
    "reading %j of an unknown node is 404",
    async (path) => {
      expect((await newNode().call("GET", path)).body).toMatchObject({
        kind: "Status",
        reason: "NotFound",
      });
    },
  );

  test("names are folded to lower case", async () => {
    const node = newNode();
    await api("POST", `/v1/nodes/${node.name.toUpperCase()}/pods`, pod("a", [80]));
    expect(await node.holders()).toEqual(["80/TCP a"]);
  });

  test("patches merge, also when they race", async () => {
    const node = newNode();
    expect((await node.set({ metadata: { labels: { keep: "1", drop: "1" } } })).status).toBe(201);
    const patches = [{ drop: null }, ...times(10, (i) => ({ [`l${i}`]: "x" }))];
    await Promise.all(patches.map((labels) => node.call("PATCH", "", { metadata: { labels } })));
    const { labels } = (await node.call("GET", "")).body.metadata;
    expect(Object.keys(labels).sort()).toEqual(["keep", ...times(10, (i) => `l${i}`)]);
  });

  test("resourceVersion guards the node, and pods do not disturb it", async () => {
    const node = newNode();
    const { resourceVersion } = (await node.set({})).body.metadata;
    await node.admit(pod("a"));
    const cordon = { metadata: { resourceVersion }, spec: { unschedulable: true } };
    expect((await node.call("PATCH", "", cordon)).status).toBe(200);
    expect((await node.call("PATCH", "", cordon)).status).toBe(409);
    expect((await node.set(cordon)).status).toBe(409);
  });

  test("a bad patch changes nothing", async () => {
    const node = newNode();
    const { body } = await node.set({ spec: { portPools: { games: "7000-7999" } } });
    const bad = await node.call("PATCH", "", { spec: { portPools: { games: "7999-7000" } } });
    expect(bad.body.details.causes[0].field).toBe("spec.portPools.games");
    expect((await node.call("PATCH", "", [{ op: "remove", path: "/spec" }])).status).toBe(400);
    expect((await node.call("GET", "")).body).toEqual(body);
  });

  test("deleting needs force while pods hold ports, and the revision never goes back", async () => {
    const node = newNode();
    const before = (await node.admit(pod("a", [80]))).result.revision;
    expect((await node.call("DELETE", "")).status).toBe(409);
    expect((await node.call("DELETE", "?force=true")).status).toBe(200);
    await node.restart();
    expect((await node.call("GET", "")).status).toBe(404);
    expect((await node.admit(pod("b", [80]))).result.revision).toBeGreaterThan(before + 1);
    expect(await node.states()).toEqual(["b Granted"]);
  });

  test("a decision carries the address that outsiders can reach", async () => {
    const node = newNode();
    const addresses = [
      { type: "InternalIP", address: "10.0.0.1" },
      { type: "ExternalIP", address: "192.0.2.1" },
    ];
    await node.set({ status: { addresses } });
    expect((await node.admit(pod("a"))).result.address).toBe("192.0.2.1");
  });
});
