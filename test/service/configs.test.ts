import { runDurableObjectAlarm } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { api, newNode } from "../support/api";
import { base64, configMap, fromSecret, mounting, secret } from "../support/configs";
import { newFleet, ring } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { asListed, pod, workload } from "../support/pods";

const pathOf = (namespace, { kind, metadata }) =>
  `/v1/${kind.toLowerCase()}s/${namespace}/${metadata.name}`;
const put = (namespace, config, query = "") =>
  api("PUT", `${pathOf(namespace, config)}?${query}`, config);
const mint = async (role, node) => (await api("POST", "/v1/tokens", { role, node })).body.token;
const variablesOn = async (node) =>
  (await node.poll()).body.items.map(({ spec }) =>
    (spec.containers[0].env ?? []).map(({ name, value }) => `${name}=${value}`).join(" "),
  );
const bundlesOn = (node) =>
  node.inside((_, { storage }) => storage.sql.exec("SELECT bundle FROM bundles").toArray());

function newPlace() {
  const [node, namespace] = [newNode(), `n${crypto.randomUUID().slice(0, 8)}`];
  return {
    node,
    namespace,
    set: (config, query) => put(namespace, config, query),
    admit: (options, query = "") =>
      node.admit(pod("a", [80], options), `namespace=${namespace}&${query}`),
    read: async () => (await node.call("GET", `/pods/${namespace}/a`)).body,
  };
}

const PASSWORD = { container: { env: [fromSecret("PW", "db", "password")] } };

describe("storing", () => {
  test("a ConfigMap reads as it was written, and a Secret only by its sizes", async () => {
    const { namespace, set } = newPlace();
    const data = JSON.parse('{"__proto__": "\\ufeffé\\r\\n", "empty": null}');
    const map = configMap("c", data, { binaryData: { raw: "/wA=" } });
    const answers = [await set(map), await set(map), await set(configMap("c", data))];
    expect(answers.map(({ status, body }) => `${status} ${body.status.outcome}`)).toEqual([
      "201 created",
      "200 unchanged",
      "200 configured",
    ]);
    expect([Object.entries(answers[0].body.data), answers[0].body.binaryData]).toEqual([
      Object.entries({ ...data, empty: "" }),
      { raw: "/wA=" },
    ]);
    const applied = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
    const db = secret("db", { a: "hunter2" }, { data: { a: "eA==", b: "eH\nk=" } });
    const stored = await set({ ...db, metadata: { name: "db", annotations: applied } });
    expect([stored.body.sizes, stored.text.includes("hunter2")]).toEqual([{ a: 7, b: 2 }, false]);
    expect((await set(stored.body)).body.message).toMatch(/printed without its values/);
    const viewed = await api("GET", pathOf(namespace, map), undefined, {
      token: await mint("viewer"),
    });
    expect([viewed.body.data, viewed.body.sizes.empty]).toEqual([undefined, 0]);
  });

  test.each([
    ["data: {a: hunter2}", /data\.a: must be base64; text goes in stringData/],
    ["stringData: {a: 20250644}", /stringData\.a: must be text, in quotes/],
    ["stringData: {a: [hunter2]}", /must be text/],
    ["stringData: hunter2", /must be a mapping/],
    ["stringData: {user:hunter2}", /line 3.*a key must be/],
    ["stringData: {..data: hunter2}", /a key must be/],
    ["stringData: {a: *hunter2}", /line 3.*needs quotes/],
    ["stringData: {a: !hunter2!x }", /needs quotes/],
    ["stringData:\n  b: x\n  a: !hunter2\n", /line 5.*stringData\.a: .*needs quotes/],
    ["stringData:\r\n  'a': &hunter2\r\n", /needs quotes/],
    ["stringData:\n  # why\n  a: #hunter2\n", /needs quotes/],
    ["stringData: {b: x, a: !hunter2 tail}", /needs quotes/],
    ["stringdata: {a: hunter2}", /did you mean stringData/],
    ["binaryData: {a: hunter2}", /belongs in a ConfigMap/],
    ["stringData: {a: hunter2}\nsops: {}", /encrypted/],
    ["type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2}", /JSON/],
    [`stringData: {a: ${"hunter2".repeat(150_000)}}`, /the limit is 1048576/],
  ])("a bad Secret is refused without its value: %#", async (text, why) => {
    const path = "/v1/secrets/bad/s";
    const answer = await api("PUT", path, `kind: Secret\nmetadata: {name: s}\n${text}`);
    expect(answer.body.message).toMatch(why);
    expect(answer.text).not.toMatch(/hunter2|20250644/);
    expect((await api("GET", path)).status).toBe(404);
  });

  test("anchors, comments and YAML's own tags stay what they are", async () => {
    const data = "  a: &x one\n  b: *x\n  c: !!str 1\n  d: # none\n  e: |\n    f: !g\n  h: '!i' #j";
    const text = `kind: ConfigMap\nmetadata: {name: c}\ndata:\n${data}`;
    expect((await api("PUT", "/v1/configmaps/marks/c", text)).body.data).toEqual({
      ...{ a: "one", b: "one", c: "1", d: "", e: "f: !g\n", h: "!i" },
    });
  });

  test("an immutable one keeps its values until it is deleted", async () => {
    const { namespace, set } = newPlace();
    const fixed = (a) => configMap("c", { a }, { immutable: true });
    await set(fixed("1"));
    expect((await set(fixed("2"))).status).toBe(422);
    await api("DELETE", pathOf(namespace, fixed()));
    expect((await set(fixed("2"))).status).toBe(201);
  });
});

describe("a posted pod", () => {
  test("gets its variables as Kubernetes would give them", async () => {
    const { node, set, admit } = newPlace();
    await set(configMap("c", { A: "1", B: "$(A) $$" }, { binaryData: { RAW: "eA==" } }));
    await set(secret("db", { password: "p'\"\n", unused: "other" }));
    const envFrom = [
      { configMapRef: { name: "c" } },
      { prefix: "X_", configMapRef: { name: "c" } },
      { secretRef: { name: "none", optional: true } },
    ];
    const variables = [
      fromSecret("PW", "db", "password"),
      fromSecret("NO", "db", "none", { optional: true }),
      { name: "A", value: "$(PW)" },
    ];
    expect((await admit({ container: { envFrom, env: variables } })).result.warnings).toEqual([]);
    expect(await variablesOn(node)).toEqual([
      "A=1 B=$$(A) $$$$ X_A=1 X_B=$$(A) $$$$ PW=p'\"\n A=$(PW)",
    ]);
    expect((await node.poll()).text).not.toMatch(/envFrom|KeyRef/);
    expect(JSON.stringify(await bundlesOn(node))).not.toContain("unused");
  });

  test("waits with its ports, says why, and starts once all is there", async () => {
    const { node, namespace, set, admit, read } = newPlace();
    const lacks = `Secret ${namespace}/db does not exist`;
    expect((await admit(PASSWORD)).result).toMatchObject({
      state: "Granted",
      warnings: [`it waits, since ${lacks}`],
    });
    const why = async () => {
      await ring(node);
      return (await read()).status.message;
    };
    expect([await why(), await variablesOn(node)]).toEqual([`it waits, since ${lacks}`, []]);
    expect((await api("GET", `/v1/endpoints?namespace=${namespace}`)).body.items).toEqual([]);
    await set(secret("db", { user: "u" }));
    expect(await why()).toMatch(/has no key "password"/);
    await set(secret("db", {}, { data: { password: "/w==" } }));
    expect(await why()).toMatch(/is not text/);
    await set(secret("db", { password: "x" }));
    await node.restart();
    expect([await why(), await variablesOn(node)]).toEqual([undefined, ["PW=x"]]);
  });

  test("keeps its values until it is applied again, and is not stopped for a typo", async () => {
    const { node, set, admit } = newPlace();
    await set(secret("db", { password: "old" }));
    const { uid } = (await admit(PASSWORD)).result;
    expect((await admit(PASSWORD, "replace=true")).result.uid).toBe(uid);
    await set(secret("db", { password: "new" }));
    expect([(await admit(PASSWORD)).status, await variablesOn(node)]).toEqual([200, ["PW=old"]]);
    const typo = { container: { env: [fromSecret("PW", "bd", "password")] } };
    expect((await admit(typo, "replace=true")).result.reason).toBe("Unservable");
    expect((await admit(typo, "replace=true&dryRun=true&assumeConfig=true")).status).toBe(201);
    expect((await admit(PASSWORD, "replace=true")).result.uid).not.toBe(uid);
    expect([await variablesOn(node), (await bundlesOn(node)).length]).toEqual([["PW=new"], 1]);
  });

  test("shows its values to its host and to a backup alone, and takes them along when it goes", async () => {
    const { node, namespace, set, admit } = newPlace();
    await set(secret("db", { password: "hunter2" }));
    await admit(PASSWORD);
    const shows = async (path, token) =>
      new RegExp(`hunter2|${base64("hunter2")}`).test(
        (await api("GET", path, undefined, { token })).text,
      );
    for (const path of ["pods", "events", "manifest"])
      expect(await shows(`${node.base}/${path}`), path).toBe(false);
    expect(await shows("/v1/secrets")).toBe(false);
    expect(await shows(`${node.base}/manifest`, await mint("node", node.name))).toBe(true);
    expect(await shows("/v1/backup/secrets")).toBe(true);
    expect(await shows(`/v1/backup/nodes/${node.name}`)).toBe(true);
    await node.call("DELETE", `/pods/${namespace}/a`);
    expect(await bundlesOn(node)).toEqual([]);
  });

  test("from a node's token gets no Secret", async () => {
    const { node, namespace, set } = newPlace();
    await set(secret("db", { password: "hunter2" }));
    const token = await mint("node", node.name);
    const mine = pod("a", [], { ...PASSWORD, metadata: { namespace } });
    const { body } = await api("POST", `${node.base}/pods`, mine, { token });
    expect(body.results[0].warnings[0]).toMatch(/node token cannot refer/);
    await node.admit(pod("b"));
    await ring(node);
    expect([await node.served(), await bundlesOn(node)]).toEqual([["b"], []]);
  });

  test.each([
    mounting({ secret: { secretName: "db" } }),
    mounting({ projected: { sources: [{ configMap: { name: "c" } }] } }),
    { spec: { imagePullSecrets: [{ name: "db" }] } },
  ])("needs an agent for %j", async (options) => {
    const { node, admit } = newPlace();
    expect((await admit(options)).result).toMatchObject({
      reason: "NoAgent",
      message: expect.stringContaining("portledger agent --out"),
    });
    await node.report({ feeds: true });
    expect((await admit(options)).result.admitted).toBe(true);
  });

  test("is placed where an agent feeds the kubelet", async () => {
    const fleet = await newFleet(3);
    await put(fleet.id, secret("db", { a: "b" }));
    const wanted = pod("a", [], mounting({ secret: { secretName: "db" } }));
    expect((await fleet.place(wanted)).result.message).toMatch(/NoAgent.*portledger invite/);
    await fleet.nodes[1].report({ feeds: true });
    expect((await fleet.place(wanted)).result.node).toBe(fleet.nodes[1].name);
    expect((await fleet.get("a")).status.served).toBe(true);
    expect((await fleet.place(wanted)).status).toBe(201);
    await put(fleet.id, secret("db", { a: "c" }));
    expect((await fleet.place(wanted)).result.message).toMatch(/earlier values/);
  });

  test("that is adopted before its Secret is back holds the list up, rather than be stopped by it", async () => {
    const [before, after] = [newPlace(), newPlace()];
    await before.set(secret("db", { password: "x" }));
    await before.admit(PASSWORD);
    const [running] = (await before.node.poll()).body.items;
    running.metadata.namespace = after.namespace;
    await after.node.report({ pods: [asListed(running)] });
    expect((await after.admit(PASSWORD)).result.uid).toBe(running.metadata.uid);
    expect((await after.node.poll()).status).toBe(503);
    await after.set(secret("db", { password: "x" }));
    await ring(after.node);
    expect(await variablesOn(after.node)).toEqual(["PW=x"]);
  });
});

describe("a workload", () => {
  async function usingPassword(size, kind = "Deployment") {
    const fleet = await keptFleet(size);
    const keep = (spec, name = "db") => {
      const body = workload(kind, "web", [], spec, { nodeSelector: { fleet: fleet.id } });
      body.spec.template.spec.containers[0].env = [fromSecret("PW", name, "password")];
      return api("PUT", fleet.path, body);
    };
    const variables = async () => {
      const served = await Promise.all(
        fleet.nodes.map((node) => variablesOn(node).catch(() => [])),
      );
      return served.flat().sort().join();
    };
    const set = (password, more, query) =>
      put(fleet.id, secret("db", { password, ...more }), query);
    const failure = async () =>
      (await fleet.status()).conditions.find(({ type }) => type === "ReplicaFailure")?.message;
    return { ...fleet, keep, variables, set, failure };
  }

  test("waits for its Secret, rolls within its limits when that changes, and can be undone", async () => {
    const { keep, pass, set, variables, status, failure, path, nodes } = await usingPassword(2);
    const limits = { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
    const created = await keep({ replicas: 2, strategy: limits });
    expect(created.body.status.warnings[0]).toMatch(/waits, since Secret .*\/db does not exist/);
    await pass();
    expect([await variables(), await failure()]).toEqual(["", expect.stringMatching(/not exist/)]);
    await set("one");
    await pass();
    expect(await variables()).toBe("PW=one,PW=one");

    const { version } = await status();
    await set("one", { unused: "x" });
    await pass();
    expect((await status()).version).toBe(version);

    await set("two");
    const { metadata, status: early } = (await api("GET", path)).body;
    expect(early.observedGeneration).toBeLessThan(metadata.generation);
    await pass(16, 0.3, async () => {
      expect((await status()).availableReplicas).toBeGreaterThanOrEqual(2);
      expect((await variables()).split(",").length).toBeLessThanOrEqual(3);
    });
    expect(await variables()).toBe("PW=two,PW=two");
    for (const node of nodes) expect(await bundlesOn(node)).toHaveLength(1);
    const history = await api("GET", `${path}/revisions`);
    expect(history.body.items.map(({ cause }) => cause)).toEqual(
      Array(2).fill("Secret db changed"),
    );

    const undone = (await api("POST", `${path}/undo`)).body;
    await api("PUT", path, { ...undone, spec: { ...undone.spec, replicas: 1 } });
    await pass(16);
    await pass(12, 60);
    expect([await variables(), (await status()).version]).toEqual(["PW=one", version]);
  });

  test("rolls once for changes that come together", async () => {
    const { id, keep, pass, set, variables, path } = await usingPassword(1);
    await set("one");
    await keep({});
    await pass();
    await set("two", {}, "more=true");
    await pass();
    await set("three", {}, "more=true");
    expect(await variables()).toBe("PW=one");
    await pass(16, 0.5, () => runDurableObjectAlarm(env.POD_DIRECTORY.getByName(`${shardOf(id)}`)));
    expect(await variables()).toBe("PW=three");
    expect((await api("GET", `${path}/revisions`)).body.items).toHaveLength(2);
  });

  test.each([
    ["Deployment", { strategy: { type: "Recreate" } }],
    ["Deployment", { strategy: { rollingUpdate: { maxUnavailable: "100%" } } }],
    ["DaemonSet", {}],
  ])("a %s with %j stops nothing for a version that cannot start", async (kind, spec) => {
    const { keep, pass, set, variables, failure } = await usingPassword(1, kind);
    await set("one");
    await keep(spec);
    await pass();
    await keep(spec, "typo");
    await pass();
    expect([await variables(), await failure()]).toEqual(["PW=one", expect.stringMatching(/typo/)]);
  });

  test("runs on when its Secret is deleted, and hands it to no further host", async () => {
    const { id, keep, pass, set, variables, failure } = await usingPassword(2);
    await set("one");
    await keep({ replicas: 1 });
    await pass();
    await api("DELETE", `/v1/secrets/${id}/db`);
    await keep({ replicas: 2 });
    await pass();
    expect([await variables(), await failure()]).toEqual(["PW=one", expect.stringMatching(/db/)]);
    await set("one");
    await pass();
    expect([await variables(), await failure()]).toEqual(["PW=one,PW=one", undefined]);
  });
});
