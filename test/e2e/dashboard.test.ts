// The dashboard in real Chromium, as an operator uses it. SCREENSHOTS=FOLDER keeps pictures of it.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { pod, portClaim, seen, times, unwatched, workload } from "../support/pods";
import { certificate, eventually, ROOT, serve, shell, TOKEN } from "../support/processes";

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
  browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  });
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
      { name: "app", restartCount: 7, state: { waiting: { reason: "CrashLoopBackOff" } } },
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
  await client.report("vm-3", "agent", { observedAt: "2020-01-01T00:00:00Z" });
  await client.putNode("vm-10", {});
  await client.putWorkload(
    { namespace: "default", name: "api" },
    workload("Deployment", "api", [8443], { replicas: 2 }, { nodeSelector: { zone: "eu-north" } }),
  );

  await open();
  await shows(
    /1 refusal in the last hour.*1 waiting pod.*1 stuck workload.*1 silent node.*1 full pool/s,
  );
  await shows(/vm-3\s+Silent.*vm-1\s+Ready.*vm-2\s+Ready.*vm-10\s+Ready/s);
  await picture("readme", false);
  for (const [link, found] of [
    ["1 refusal in", /default\/web\s+vm-1\s+Refused/],
    ["1 waiting pod", /default\/call-2\s+vm-2\s+Waiting/],
    ["1 stuck workload", /default\/api.*1\/2.*Stuck.*HostPortConflict/s],
    ["1 silent node", /1 node.*vm-3/s],
    ["1 full pool", /voice 9000-9003: 4 of 4 used/],
    ["default/web on vm-1", /Now: 4194\/TCP is held by pod default\/cadvisor/],
  ]) {
    await page.getByRole("link", { name: link }).click();
    await shows(found);
    await picture(link.replace(/\W/g, "-"));
    await page.goBack();
  }
  await page.goto(`${service.url}/#/nodes/vm-1`);
  await shows(
    /default\/proxy\s+Running\s+no\s+7\s+443\/TCP\s+CrashLoopBackOff.*container shop-db-1.*default\/cadvisor\s+Running\s+yes\s+0/s,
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
  await shows("Now: 8080/TCP is held by pod default/second");
  expect(await section("Refused").innerText()).not.toContain("first");
  expect(await text()).not.toContain("is free");
  expect(
    await section("Events").getByRole("row", { name: "HostPortConflict" }).allInnerTexts(),
  ).toEqual([expect.stringMatching(/default\/late\s+HostPortConflict ×3/)]);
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
  await verdict(pod("shell", [22]), "vm-1", "22/TCP is held by process sshd");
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
  await shows("Nothing is stored");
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
  await search("default/");
  await shows(/Ports: 59\d\d held/);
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
