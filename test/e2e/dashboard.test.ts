// The dashboard in real Chromium, as an operator uses it. SCREENSHOTS=FOLDER keeps pictures of it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { pod, portClaim, seen, times, unwatched, workload } from "../support/pods";
import { certificate, eventually, ROOT, serve, shell, TOKEN } from "../support/processes";
import { launch } from "./browser";

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: "dark", hasTouch: true };
let service, client, browser, page, faults;

async function open(path = "/", { token = TOKEN, url = service.url, ...options } = {}) {
  await page?.context().close();
  page = await (
    await browser.newContext({ viewport: { width: 1100, height: 760 }, ...options })
  ).newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(`${url}/#${path}`);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

const text = () => page.locator("main").innerText();
const shows = (pattern) => eventually(async () => expect(await text()).toMatch(pattern));
const section = (title) =>
  page.locator("section", { has: page.getByRole("heading", { name: title }) });
const search = (query) => page.getByRole("searchbox").fill(query);
const width = () => page.evaluate(() => document.documentElement.scrollWidth);
const now = () => new Date().toISOString();
const tokenFor = async (role, node) => (await client.createToken({ role, node })).token;
const picture = (name, fullPage = true) =>
  process.env.SCREENSHOTS &&
  page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage });

beforeAll(async () => {
  faults = [];
  service = await serve();
  client = service.client;
  browser = await launch();
});
afterEach(() => expect(faults.splice(0)).toEqual([]));
afterAll(() => browser?.close());

test("a wrong token is turned away, and an empty fleet says what to do", async () => {
  await open("/", { token: "wrong" });
  await shows("the token is not valid");
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await shows(/Nothing needs attention.*No nodes yet/s);
  await page.goto(`${service.url}/#/nodes/typo`);
  await shows("node typo not found");
  await page.getByRole("button", { name: "Sign out" }).click();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
});

test("the first screen says what is wrong, and each thing is a link", async () => {
  const spec = {
    reservedPorts: [{ name: "nodeports", ports: "30000-32767", protocols: ["TCP"] }],
    portPools: { games: "7000-7999" },
  };
  await client.putNode("vm-1", { metadata: { labels: { zone: "eu-west" } }, spec });
  const { results } = await client.sync("vm-1", "file", [
    pod("cadvisor", [4194]),
    pod("proxy", [443]),
  ]);
  const crashing = {
    phase: "Running",
    conditions: [{ type: "Ready", status: "False" }],
    containerStatuses: [
      {
        name: "app",
        restartCount: 7,
        state: { waiting: { reason: "CrashLoopBackOff" } },
        lastState: { terminated: { reason: "OOMKilled", exitCode: 137 } },
      },
    ],
  };
  await client.report("vm-1", "agent", {
    observedAt: now(),
    listeners: [
      { hostPort: 22, process: "sshd" },
      { hostPort: 5432, process: "container shop-db-1" },
    ],
    pods: [seen(results[0]), seen(results[1], [], crashing)],
  });
  await client.admit("vm-1", [
    pod("web", [4194]),
    portClaim("match-42", { name: "rtp", protocols: ["UDP"], count: 2000 }),
  ]);
  await client.putNode("vm-2", {
    ...unwatched({ zone: "eu-north" }),
    spec: { portPools: { voice: "9000-9003" } },
  });
  await client.admit(
    "vm-2",
    [
      portClaim("call-1", { name: "rtp", pool: "voice", count: 4 }),
      portClaim("call-2", { name: "rtp", pool: "voice" }),
    ],
    { onReject: "wait" },
  );
  await client.report("vm-3", "agent", { observedAt: new Date(Date.now() - 9e5).toISOString() });
  await client.putNode("vm-10", {});
  await client.putWorkload(
    { namespace: "default", name: "api" },
    workload("Deployment", "api", [8443], { replicas: 2 }, { nodeSelector: { zone: "eu-north" } }),
  );

  await open();
  await shows(
    /attention: 5.*NodeSilent.*WorkloadUnavailable.*CrashLoop.*PodWaiting.*PoolFull.*1 refusal in the last hour/s,
  );
  await shows(/vm-3\s+Silent.*vm-1\s+Ready.*vm-2\s+Ready.*vm-10\s+Ready/s);
  await picture("readme", false);
  for (const [link, found] of [
    [
      "1 refusal in",
      /default\/web\s+vm-1\s+Refused.*Now: 4194\/TCP is held by pod default\/cadvisor; 4195 is free/s,
    ],
    ["default/call-2 on vm-2", /failing: 1.*default\/call-2\s+Waiting.*Pods: 0/s],
    [
      "default/api",
      /Stuck.*1\/2 ready.*8443\/TCP on vm-2.*own replica.*Replicas.*api-\S+\s+vm-2.*Logs.*1 \(current\)/s,
    ],
    ["vm-3", /^vm-3\s+Silent.*1 problem/s],
    ["voice on vm-2", /4 of 4 used.*9000-9003\/TCP\s+rtp\s+pod default\/call-1/s],
    ["default/proxy on vm-1", /default\/proxy\s+Crashing.*OOMKilled \(exit code 137\)/s],
  ]) {
    await page.getByRole("link", { name: link }).first().click();
    await shows(found);
    await picture(link.replace(/\W/g, "-"));
    await page.goBack();
  }
  await page.goto(`${service.url}/#/nodes/vm-1`);
  await shows(
    /default\/proxy\s+Crashing\s+no\s+7\s+443\/TCP\s+CrashLoopBackOff.*container shop-db-1.*default\/cadvisor\s+Running\s+yes\s+0/s,
  );
  await picture("node");
});

test("a search finds ports in any spelling, pools, and refused and waiting pods, and is in the URL", async () => {
  await client.place(pod("homeless", [1], { spec: { nodeSelector: { no: "where" } } }));
  await open();
  for (const [query, found] of [
    ...["4194", "4194/TCP", ":4194", "0.0.0.0:4194/tcp", "4190-4200", "CADvisor"].map((each) => [
      each,
      /vm-1\s+4194\/TCP\s+pod default\/cadvisor/,
    ]),
    ["4194/udp", /Nobody holds/],
    ["games", /1 node.*vm-1/s],
    ["Web", /default\/web\s+vm-1\s+Refused/],
    ["call-2", /default\/call-2\s+vm-2\s+Waiting/],
    ["homeless", /none found\s+Refused/],
  ]) {
    await search(query);
    await shows(found);
  }
  await client.putNode("vm-42", {
    status: { addresses: [{ type: "InternalIP", address: "10.9.9.9" }] },
  });
  await client.admit("vm-42", [pod("quiet"), pod("near", [4194]), pod("match-420", [1])]);
  for (const [query, found, others] of [
    ["quiet", /Pods: 1.*default\/quiet\s+vm-42/s, /Ports:/],
    ["10.9.9.9:4194", /1 held.*default\/near/s, /cadvisor\s+Running/],
    ["42", /default\/match-42\s.*1 node.*vm-42/s, /match-420/],
    ["default", /default\/cadvisor.*default\/quiet/s, /\d nodes?\n/],
    ["oomkilled", /1 problem.*default\/proxy/s, /Ports:/],
    ["HostPortConflict", /default\/web\s+vm-1\s+Refused/, /homeless/],
  ]) {
    await search(query);
    await shows(found);
    expect(await text(), query).not.toMatch(others);
  }
  await client.deleteNode("vm-42", { force: true });
  await search("zone=eu-west");
  await page.getByRole("link", { name: "vm-1" }).click();
  await shows("Events");
  await page.goBack();
  await page.reload();
  await shows(/1 node.*vm-1/s);
  expect(await page.getByRole("searchbox").inputValue()).toBe("zone=eu-west");
});

test("a refusal shows who holds the port now, and its repeats are one row", async () => {
  const [first] = (await client.admit("now", pod("first", [8080]))).results;
  await client.admit("now", pod("late", [8080]));
  await open("/nodes/now");
  await shows(/Now: 8080\/TCP is held by pod default\/first.*\(live\)/s);
  for (const port of [8081, 8082]) {
    await client.admit("now", pod(`on-${port}`, [port]));
    await client.admit("now", pod("late", [8080]));
  }
  await client.deletePod(first);
  await shows("Now: nobody holds");
  await client.admit("now", pod("second", [8080]));
  await shows("Now: 8080/TCP is held by pod default/second; 8083 is free");
  expect(await section("Refused").innerText()).not.toContain("first");
  expect(await text()).not.toContain("8081 is free");
  expect(
    await section("Events").getByRole("row", { name: "HostPortConflict" }).allInnerTexts(),
  ).toEqual([expect.stringMatching(/default\/late\s+HostPortConflict ×3/)]);
  await search("8081");
  await eventually(async () =>
    expect(await section("Events").getByRole("row").allInnerTexts()).toEqual([
      expect.any(String),
      expect.stringContaining("on-8081"),
    ]),
  );
  await page.goto(`${service.url}/#/nodes/now?events=-1`);
  await shows("on-8082 (source api) was granted");
  expect(await page.locator(".error").count()).toBe(0);
});

test("a verdict is about the text that is there, and says what it would replace", async () => {
  await open("/check");
  const verdict = async (manifest, node, pattern) => {
    await page
      .getByLabel("Manifest")
      .fill(typeof manifest === "string" ? manifest : JSON.stringify(manifest));
    await page.getByLabel("Dry run").fill(node);
    await page.keyboard.press("Enter");
    await shows(pattern);
  };
  await verdict(pod("shell", [22]), "vm-1", "22/TCP (line 1) is held by process sshd");
  const profiled = "services: {a: {image: a}, b: {image: b, profiles: [debug], ports: ['22:22']}}";
  for (const node of ["", "vm-1"])
    await verdict(profiled, node, /1 skipped.*profile that is off: b/s);
  await verdict(pod("shell", [22]), "typo", "node typo not found");
  await verdict("kind: [", "", "not valid YAML");
  await verdict(pod("second", [8090]), "now", "Would replace 1 pod");
  await verdict(pod("cadvisor", [4195]), "vm-1", "belongs to source file");
  const ports = times(7, (i) => 100 + i);
  await verdict([pod("a", ports), pod("b", ports)], "", /100\/TCP.*106\/TCP/s);
  expect((await text()).match(/is held by/g)).toHaveLength(7);
  for (const node of ["", "vm-10"]) {
    await verdict(
      readFileSync(join(ROOT, "examples/check/compose.yaml"), "utf8"),
      node,
      "80/TCP (line 11) is held by pod shop/storefront (line 7)",
    );
    expect(await text()).not.toContain("source api");
  }
  await picture("check");

  await verdict(pod("fits", [1]), "", "All fit");
  await page.getByLabel("Manifest").press("Space");
  await eventually(async () => expect(await text()).not.toContain("All fit"));
  await page.route("**/v1/check", (route) => pause(1000).then(() => route.continue()), {
    times: 1,
  });
  await page.getByRole("button", { name: "Check" }).click();
  await verdict([pod("a", [80]), pod("b", [80])], "", "1 of 2 refused");
  await pause(1500);
  await shows("1 of 2 refused");
  await page.getByRole("link", { name: "Fleet" }).click();
  await page.goBack();
  expect(await page.getByLabel("Manifest").inputValue()).toContain('"name":"b"');
});

test("on a phone in the dark, a viewer can read pools and long names, and markup stays text", async () => {
  const {
    results: [failed],
  } = await client.admit("vm-1", pod(`${"long".repeat(15)}.`.repeat(2) + "x".repeat(58), [81]));
  await client.writeStatus(failed, { phase: "Failed", reason: "Error" });
  await open("/", { ...PHONE, token: await tokenFor("viewer") });
  await shows("games 7000-7999: 0 of 1000 used");
  await picture("phone-fleet");
  expect(await width()).toBe(360);
  const heights = await page
    .locator("a")
    .evaluateAll((all) => all.map((each) => each.offsetHeight));
  expect(Math.min(...heights)).toBeGreaterThanOrEqual(44);
  await page.getByRole("link", { name: "vm-1", exact: true }).click();
  await shows(/xxx\s+Failed.*games 7000-7999: 0 of 1000 used.*\(live\)/s);
  const lane = await page.getByRole("toolbar", { name: "Listening" });
  await lane.tap({ position: { x: 18, y: 10 } });
  await shows(/22\/TCP: process sshd\s+Zoom in/);
  await picture("phone-node");
  await client.report("vm-1", "agent", {
    observedAt: now(),
    warnings: [{ reason: "Odd", message: MARKUP }],
  });
  await shows(/Odd\s+<img/);
  expect(await page.locator("main img, main td b:text('bold')").count()).toBe(0);
  expect([
    await width(),
    await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
  ]).toEqual([360, "rgb(18, 21, 26)"]);
  await page.setViewportSize({ width: 1100, height: 760 });
  expect(await width()).toBe(1100);
  await page.getByRole("link", { name: "Check" }).click();
  await shows("The role viewer may not do a dry run");
  expect(await page.getByLabel("Dry run").count()).toBe(0);
});

test("the port map names its marks by keyboard and zooms, and a selection outlasts a refresh", async () => {
  await open("/nodes/now");
  await page.getByRole("toolbar", { name: "Held" }).getByRole("button").first().focus();
  await shows("8080/TCP: pod default/second; 8081/TCP: pod default/on-8081; 8082/TCP");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Shift+Tab");
  await page.getByRole("button", { name: "Zoom in" }).press("Enter");
  await page.getByRole("button", { name: "8080/TCP" }).focus();
  await page.keyboard.press("ArrowRight");
  await shows(/8081\/TCP: pod default\/on-8081\s+Zoom in/);
  expect(page.url()).toContain("zoom=8071-8091");
  await picture("zoom");
  await client.putNode("marks", {
    spec: { portPools: { outer: "100-9000", inner: "2000-3000", next: "9001-9999" } },
  });
  await client.admit("marks", pod("last", [65_535]));
  await page.goto(`${service.url}/#/nodes/marks?zoom=9-1`);
  await shows("That is no range");
  const box = (name, role = "button") => page.getByRole(role, { name }).boundingBox();
  const [outer, inner, next, last, lane] = await Promise.all([
    ...["pool outer", "pool inner", "pool next", "65535/TCP"].map((name) => box(name)),
    box("Held", "toolbar"),
  ]);
  expect([
    outer.y + outer.height < inner.y,
    outer.x + outer.width < next.x,
    last.x + last.width <= lane.x + lane.width,
  ]).toEqual([true, true, true]);
  await picture("marks");
  await page.goto(`${service.url}/#/nodes/now`);
  await section("Pods").getByText("default/on-8082").selectText();
  await client.admit("now", pod("a-newcomer", [9]));
  await shows("a-newcomer");
  expect(await page.evaluate(() => `${getSelection()}`)).toBe("default/on-8082");
});

test("a page keeps up with 5,000 pods, loads little while idle, and leads to older events", async () => {
  await client.putNode("busy", {});
  await open("/nodes/busy");
  await shows("(live)");
  await client.admit(
    "busy",
    times(5000, (i) => pod(`p${i}`, [10_000 + i])),
  );
  await shows(/Pods: 5000.*default\/p2\s.*default\/p10\s.*default\/p4999\s+Granted/s);
  await section("Events").getByRole("button", { name: "Next" }).click();
  await shows(/default\/p4949\s+Granted.*51 to 100 of more than 100/s);
  let [requests, bytes] = [0, 0];
  page.on("response", async (response) => {
    requests++;
    const { length } = await response.body().catch(() => []);
    bytes += length;
  });
  await eventually(() => expect(requests).toBeGreaterThan(3));
  expect(bytes).toBeLessThan(20_000);
});

test("a node's token shows that node, and one that is revoked or of a cluster is refused", async () => {
  const token = await tokenFor("node", "now");
  await open("/", { token });
  await shows(/^now\s+Ready/);
  expect(await page.locator("nav a, .error").allInnerTexts()).toEqual(["Node", "Check"]);
  await page.goto(`${service.url}/#/refusals`);
  await shows("may not read the fleet's refusals");
  await client.revokeTokens("now");
  await shows(/Sign in.*have been revoked/s);
  await open("/", { token });
  await shows(/Sign in.*have been revoked/s);
  await open("/", { token: await tokenFor("kubernetes") });
  await shows("cannot read the dashboard");
});

test("a port that 962 nodes hold is counted and paged", async () => {
  await Promise.all(
    times(8, async (worker) => {
      for (let i = worker; i < 962; i += 8)
        await client.admit(`node-${i + 1}`, pod("exporter", [9100]));
    }),
  );
  await open("/?q=9100");
  await shows(/Port 9100: 962 held.*node-2\s.*node-10\s.*1 to 50 of 962/s);
  await page.getByRole("button", { name: "Next" }).click();
  await shows(/node-51\s.*51 to 100 of 962/s);
  expect((await section("Port 9100").boundingBox()).y).toBeGreaterThanOrEqual(-1);
  await search("default/");
  await shows(/Ports: 59\d\d held/);
});

test("a lost ledger and a damaged shard are shown, and hide nothing else", async () => {
  const first = await serve();
  for (const name of ["victim", "witness"]) await first.client.putNode(name, unwatched());
  await first.client.admit("victim", pod("evidence", [80]));
  for (const name of ["unlucky", "lucky"])
    await first.client.putWorkload(
      { namespace: "default", name },
      workload("Deployment", name, [], { replicas: 0 }),
    );
  first.child.kill();
  await first.exited;
  const damage = (type, mark, harm) => {
    const folder = join(first.data, `v3/do/portledger-${type}`);
    const files = readdirSync(folder).map((name) => join(folder, name));
    const [id] = /\w{64}/.exec(files.find((file) => readFileSync(file).includes(mark)));
    for (const file of files.filter((each) => each.includes(id))) harm(file);
  };
  damage("NodeLedger", "evidence", rmSync);
  damage("PodDirectory", "unlucky", (file) => writeFileSync(file, "x".repeat(9000)));
  await open("/", { url: (await serve({ data: first.data })).url });
  await shows(/Unanswered.*of the pod directory.*NodeLost.*victim\s+Lost.*witness\s+Ready/s);
  await picture("lost");
  await page.getByRole("link", { name: "victim" }).first().click();
  await shows(/^victim\s+Lost.*portledger import/s);
  await page.getByRole("link", { name: "Workloads" }).click();
  await shows(/Some may be missing: shard \d+.*default\/lucky/s);
});

test("it works over TLS, live events too", async () => {
  const { cert, flags } = certificate();
  const { url } = await serve({
    args: flags,
  });
  const admit = (name) =>
    shell(
      `curl -s --cacert ${cert} -H 'Authorization: Bearer ${TOKEN}' ${url}/v1/nodes/n/pods -d '${JSON.stringify(pod(name, [80]))}'`,
    );
  await admit("first");
  await open("/nodes/n", { url, ignoreHTTPSErrors: true });
  await shows("(live)");
  await admit("second");
  await shows(/default\/second\s+Refused/);
});

test("what is left of a deleted node, or of a service that is away, is marked as old", async () => {
  await open("/nodes/vm-10");
  await shows("Ready");
  await client.deleteNode("vm-10");
  await shows(/node vm-10 not found.*out of date.*was Ready/s);
  await page.getByRole("link", { name: "Fleet" }).click();
  await shows("What needs attention");
  service.child.kill();
  await shows(/no answer from.*out of date.*node-1\s+was Ready/s);
  expect(await page.locator(".badge.Ready").count()).toBe(0);
  await picture("old", false);
});
