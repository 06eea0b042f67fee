// Discovery, and the backstop for a list that a kubelet does not take.
import { describe, expect, test } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { newFleet, ring } from "../support/fleet";
import { pod, portClaim, seen, times } from "../support/pods";

describe("endpoints", () => {
  const ready = (status) => ({ conditions: [{ type: "Ready", status }] });
  const web = (name, hostPort, id) =>
    pod(name, [], {
      metadata: { labels: { "app.example/id": id } },
      container: {
        ports: [
          { name: "http", containerPort: 80, hostPort },
          { name: "dns", containerPort: 53, hostPort, protocol: "UDP" },
        ],
      },
    });

  test("are the ready pods of live nodes", async () => {
    const advance = stopClock();
    const { id, nodes } = await newFleet(2);
    const list = async (query = "") => {
      for (const node of nodes) await ring(node);
      return (await api("GET", `/v1/endpoints?labelSelector=app.example/id=${id}&${query}`)).body;
    };
    const names = async (query) => (await list(query)).items.map(({ name }) => name);
    const { results } = await nodes[0].admit(
      ["up", "down", "starting", "stopping"].map((name, i) => web(name, 80 + i, id)),
    );
    await nodes[0].report({
      pods: [
        seen(results[0], [], ready("True")),
        seen(results[1], [], ready("False")),
        seen(results[3], [], ready("True")),
      ],
    });
    await nodes[0].delete("stopping");
    await nodes[1].admit([web("granted", 80, id), web("other", 81, "other")]);

    expect((await list("port=http")).items).toMatchObject([
      { name: "up", address: "192.0.2.0", ports: [{ name: "http", hostPort: 80 }] },
      { name: "granted", address: "192.0.2.1" },
    ]);
    expect(await names("port=none")).toEqual([]);
    expect([await names("port=80"), await names("port=81")]).toEqual([["up", "granted"], []]);
    expect(await names(`continue=${(await list("limit=1")).metadata.continue}`)).toEqual([
      "granted",
    ]);
    expect(await list("format=prometheus")).toMatchObject([
      {
        targets: ["192.0.2.0:80"],
        labels: { __meta_portledger_pod: "up", __meta_portledger_label_app_example_id: id },
      },
      { targets: ["192.0.2.1:80"] },
    ]);
    advance(91);
    expect(await names()).toEqual(["granted"]);
    expect((await api("GET", "/v1/endpoints?labelSelector=a=b=c")).status).toBe(400);
  });

  test("of a node with very many come in pages", async () => {
    const node = newNode();
    const namespace = node.name.slice(0, 20).replace(/-$/, "");
    await node.admit(
      times(2000, (i) => portClaim(`c${i}`, { name: "game" })),
      `namespace=${namespace}`,
    );
    await ring(node);
    expect(
      (await api("GET", `/v1/endpoints?namespace=${namespace}&format=prometheus`)).body,
    ).toHaveLength(2000);
  });

  test("a reported address is used where the Node states none", async () => {
    const node = newNode();
    await node.report({ address: "10.0.0.7" });
    expect((await node.admit(pod("a"))).result.address).toBe("10.0.0.7");
    await node.set({ status: { addresses: [{ type: "InternalIP", address: "10.0.0.8" }] } });
    expect((await node.admit(pod("b"))).result.address).toBe("10.0.0.8");
  });
});

describe("a voided list", () => {
  /** A kubelet that takes no list with a pod named `bad…` in it. */
  async function host() {
    const [advance, node] = [stopClock(), newNode()];
    let pods = [];
    await node.report({ pods });
    async function poll(count) {
      for (let i = 0; i < count; i++) {
        const { items } = (await node.poll()).body;
        if (!items.some(({ metadata }) => metadata.name.startsWith("bad"))) pods = items;
        advance(5);
        await node.report({ pods });
      }
      return pods
        .map(({ metadata }) => metadata.name)
        .sort()
        .join(" ");
    }
    return { node, poll, advance };
  }
  const blamed = async (node) =>
    (await node.events())
      .filter(({ reason }) => reason === "Unservable")
      .map(({ involvedObject }) => involvedObject.name)
      .sort();

  test.each(["bad a b c", "a b c bad", "a bad b bad2 c"])(
    "of %s heals, and only culprits are blamed",
    async (written) => {
      const { node, poll } = await host();
      const names = written.split(" ");
      await node.admit(names.map((name, i) => pod(name, [80 + i])));
      expect(await poll(22)).toBe("a b c");
      expect(await blamed(node)).toEqual(names.filter((name) => name.startsWith("bad")));
      expect((await node.get("bad")).status).toMatchObject({
        state: "Granted",
        warnings: [expect.stringContaining("left out")],
      });
    },
  );

  test("blames the pod that came first at once, and offers it again later", async () => {
    const { node, poll, advance } = await host();
    await node.admit(pod("bad"));
    await poll(1);
    await node.admit(pod("a"));
    expect(await poll(2)).toBe("a");
    advance(120);
    await poll(1);
    expect(await node.served()).toEqual(["bad", "a"]);
  });

  test("is not suspected after one fetch, or without a later report", async () => {
    const { node, advance } = await host();
    await node.admit(pod("a"));
    await node.served();
    advance(60);
    await node.report({ pods: [] });
    await node.served();
    advance(60);
    expect(await node.served()).toEqual(["a"]);
  });
});
