// The ways in agree. That `apply` agrees with a POST is in test/operations/fleet.test.ts.
import fc from "fast-check";
import { expect, test } from "vitest";
import { api, check, newNode } from "../support/api";
import { newFleet } from "../support/fleet";
import { manifests, settings, verdicts } from "../support/generated";
import { pod, seen } from "../support/pods";

const holds = (...args) => fc.assert(fc.asyncProperty(...args), { seed: 20261225, numRuns: 30 });

const options = fc.subarray(["replace=true", "adopt=true", "ttlSeconds=600", "atomic=true"]);

test("a dry run says what the real run then does, and stores nothing", () =>
  holds(
    settings,
    fc.array(fc.tuple(manifests, options, fc.boolean()), { maxLength: 3 }),
    async (spec, steps) => {
      const node = newNode();
      await node.set(spec);
      for (const [body, words, synced] of steps) {
        const query = words.filter((word) => !synced || word !== "replace=true").join("&");
        const send = (more) =>
          synced ? node.sync("git", body, query + more) : node.admit(body, query + more);
        const revision = await node.revision();
        const dry = await send("&dryRun=true");
        expect(await node.revision()).toBe(revision);
        const real = await send("");
        expect([dry.status, verdicts(dry)]).toEqual([real.status, verdicts(real)]);
      }
    },
  ));

test("a dry run that assumes a Node says what the real run does once it is set", () =>
  holds(settings, manifests, manifests, async (spec, waiters, body) => {
    const node = newNode();
    await node.set({ spec: { reservedPorts: [{ ports: "80-81" }] } });
    await node.admit(waiters, "onReject=wait&namespace=earlier");
    const written = { ...spec, kind: "Node", metadata: { name: node.name } };
    const dry = await node.admit([written, ...body], "dryRun=true&assumeNodes=true");
    await node.set(written);
    expect(verdicts(dry)).toEqual(verdicts(await node.admit(body)));
  }));

// No cordon or taint here: a check honours those, and a post straight to a node does not.
test("a check gives the verdicts of an empty node", () =>
  holds(settings, manifests, async (spec, body) => {
    const node = newNode();
    const written = { ...spec, kind: "Node", metadata: { name: node.name } };
    await node.set(written);
    expect(verdicts(await check([written, ...body]))).toEqual(verdicts(await node.admit(body)));
  }));

test("a node lists each pod as it reads it", () =>
  holds(manifests, fc.nat(), async (body, chosen) => {
    const node = newNode();
    const { results } = await node.admit(body, "onReject=wait&ttlSeconds=600");
    await node.report({ pods: [seen(results[chosen % results.length])] });
    for (const listed of await node.pods())
      expect(listed).toEqual(await node.get(listed.metadata.name));
  }));

test("the fleet lists each placed pod as it reads it, but for its resourceVersion", async () => {
  const secret = { container: { envFrom: [{ secretRef: { name: "s" } }] } };
  const steps = fc.subarray(["report", "renew", "delete"]);
  await holds(
    fc.constantFrom({}, secret),
    fc.constantFrom("", "ttlSeconds=600"),
    steps,
    async (more, query, done) => {
      const fleet = await newFleet(1);
      const { results } = await fleet.place([pod("a", [80], more), pod("b", [80], more)], query);
      const running = seen(results[0], [80]);
      if (done.includes("report")) await fleet.nodes[0].report({ pods: [running] });
      if (done.includes("renew"))
        await api("POST", `${fleet.path("a")}/renew?ttlSeconds=900&uid=${results[0].uid}`);
      if (done.includes("delete")) await fleet.nodes[0].call("DELETE", `/pods/${fleet.id}/a`);
      const read = [await fleet.listed(), [await fleet.get("a"), await fleet.get("b")]];
      const [listed, single] = read.map((pods) =>
        pods.flatMap(({ metadata, ...rest }) =>
          rest.code ? [] : { ...rest, metadata: { ...metadata, resourceVersion: 0 } },
        ),
      );
      expect(listed).toEqual(single);
    },
  );
});
