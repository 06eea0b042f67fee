import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { eventually } from "../support/processes";

export const launch = () =>
  chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  });

/** The first screen, for one test. */
export async function signIn(url, token) {
  const browser = await launch();
  onTestFinished(() => browser.close());
  const page = await (await browser.newContext({ ignoreHTTPSErrors: true })).newPage();
  await page.goto(url);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  const text = () => page.locator("main").innerText();
  const shows = (pattern) => eventually(async () => expect(await text()).toMatch(pattern), 60_000);
  return { page, text, shows };
}
