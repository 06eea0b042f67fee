// The dashboard in real Chromium. SCREENSHOTS=FOLDER keeps pictures of it.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { pod, portClaim, seen } from "../support/pods";
import { eventually, serve, TOKEN } from "../support/processes";

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
let service, browser, page, faults;

async function open(options = {}, token = TOKEN) {
  page = await (
    await browser.newContext({ viewport: { width: 1100, height: 760 }, ...options })
  ).newPage();
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => request.url().startsWith(service.url) || faults.push(request.url()),
  );
  await page.goto(service.url);
  await page.getByLabel("Token").waitFor();
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
}

const shows = (text) =>
  eventually(async () => expect(await page.locator("main").innerText()).toMatch(text));
const picture = (name, fullPage = true) =>
  process.env.SCREENSHOTS &&
  page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage });

beforeAll(async () => {
  service = await serve();
  browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  });
});
afterEach(async () => {
  await page.context().close();
  expect(faults).toEqual([]);
});
afterAll(() => browser?.close());

test("a wrong token is turned away, and an empty fleet says what to do", async () => {
  await open({}, "wrong");
  await shows("the token is not valid");
  await picture("sign-in");
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await shows("No nodes yet");
  await page.goto(`${service.url}/#/nodes/typo`);
  await shows("node typo not found");
  await page.getByRole("button", { name: "Sign out" }).click();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
});

test("the fleet marks its nodes, and is searched by port, pod and name, by keyboard", async () => {
  const { client } = service;
  const now = new Date().toISOString();
  const spec = {
    reservedPorts: [{ name: "nodeports", ports: "30000-32767", protocols: ["TCP"] }],
    portPools: { games: "7000-7999" },
  };
  await client.putNode("vm-1", { metadata: { labels: { zone: "eu-west" } }, spec });
  const { results } = await client.sync("vm-1", "file", [
    pod("cadvisor", [4194]),
    pod("proxy", [443]),
  ]);
  const listeners = [{ hostPort: 22, process: "sshd" }];
  await client.report("vm-1", "agent", {
    observedAt: now,
    listeners,
    pods: results.map((each) => seen(each)),
  });
  await client.admit("vm-1", [
    pod("web", [4194]),
    portClaim("match-42", { name: "rtp", protocols: ["UDP"], count: 2000 }),
  ]);
  await client.patchNode("vm-1", {});
  await client.putNode("vm-2", { spec: { unschedulable: true } });
  await client.report("vm-3", "agent", { observedAt: "2020-01-01T00:00:00Z" });
  const rejected = (await client.admit("vm-4", [pod("a"), pod("b"), pod("c")])).results;
  await client.report("vm-4", "agent", {
    observedAt: now,
    pods: rejected.map((each) => seen(each, [], { phase: "Failed", reason: "NodePorts" })),
  });

  await open();
  await shows(/vm-2\s+Cordoned.*vm-3\s+Silent.*vm-4\s+Quarantined.*vm-1\s+Ready/s);
  await picture("fleet");
  await page.keyboard.press("Tab");
  for (const [query, found] of [
    ["4194", /Port 4194.*default\/cadvisor/s],
    ["match", /default\/match-42/],
    ["9", /Nobody holds/],
    ["vm-1", /1 node\b/],
  ]) {
    await page.keyboard.press("Control+a");
    await page.keyboard.type(query);
    await shows(found);
  }
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await shows(
    /HostPortConflict host port 4194\/TCP on vm-1 is held by pod default\/cadvisor.*Events \(live\)/s,
  );
  for (const kind of ["Pod", "Reservation", "Listener", "Pool"])
    expect(await page.locator(`.map rect.${kind}`).count()).toBeGreaterThan(0);
  await picture("node");
  await picture("readme", false);
});

test("a viewer gets live events on a phone in the dark, and markup stays text", async () => {
  const { token } = await service.client.createToken({ role: "viewer" });
  await open({ viewport: { width: 360, height: 740 }, colorScheme: "dark" }, token);
  await page.getByRole("link", { name: "vm-1" }).click();
  await shows("Events (live)");
  await picture("phone");
  await service.client.patchNode("vm-1", { metadata: { labels: { note: MARKUP } } });
  await service.client.report("vm-1", "agent", {
    observedAt: new Date().toISOString(),
    warnings: [{ reason: "Odd", message: MARKUP }],
  });
  await shows(`note=${MARKUP}`);
  await shows(/Odd\s+<img/);
  expect(await page.locator("main img, main td b:text('bold')").count()).toBe(0);
  const looks = await page.evaluate(() => [
    document.documentElement.scrollWidth,
    getComputedStyle(document.body).backgroundColor,
  ]);
  expect(looks).toEqual([360, "rgb(18, 21, 26)"]);
});

test("a pasted manifest is judged alone or against a node", async () => {
  await open();
  await page.getByRole("link", { name: "Check" }).click();
  const verdict = async (manifest, node, text) => {
    await page.getByLabel("Manifest").fill(manifest);
    await page.getByLabel("Dry run").fill(node);
    await page.keyboard.press("Enter");
    await shows(text);
  };
  const wants22 = JSON.stringify(pod("shell", [22]));
  await verdict(wants22, "", "All fit");
  await verdict(wants22, "vm-1", "in use by process sshd");
  await picture("check");
  await verdict(wants22, "typo", "node typo not found");
  await verdict("kind: [", "", "not valid YAML");
});

test("a service that goes away is said to have, and what was shown stays", async () => {
  await open();
  await shows("vm-1");
  service.child.kill();
  await shows(/no answer from.*vm-1/s);
});
