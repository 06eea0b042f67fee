import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Client } from "../../src/client";
import { pod } from "../support/pods";
import { all, cli, eventually, folder, serve, shell, startCli } from "../support/processes";

const works = ({ url }, token) =>
  all(new Client({ url, token }).nodes()).then(
    () => true,
    ({ status }) => status.code,
  );

describe("a short admin token", () => {
  test("is refused before anything is made", async () => {
    const data = folder();
    const env = { PORTLEDGER_ADMIN_TOKEN: "a".repeat(23) };
    expect(await cli(["serve", "--port", "0", "--data", data], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("at least 24 characters"),
    });
    expect(readdirSync(data)).toEqual([]);
  });

  test("is refused in its file too", async () => {
    const data = folder({ "admin-token": "a\n" });
    expect((await cli(["serve", "--port", "0", "--data", data])).code).toBe(2);
  });
});

test.each([".portledger", "."])("git stages nothing of the data folder %s", async (data) => {
  const repository = folder({ "app.js": "", ".gitignore": "*.log" });
  const git = (...args) => execFileSync("git", args, { cwd: repository, encoding: "utf8" });
  git("init", "-q");
  const env = { XDG_STATE_HOME: folder() };
  await serve({ data: join(repository, data), env, args: ["--tls-name", "a.test"] });
  await cli(["claim", "a", "--node", "n", "--port", "80"], { env });
  git("add", "-A");
  expect(git("ls-files")).toBe(".gitignore\napp.js\n");
});

describe("beyond loopback", () => {
  test("it serves TLS under an authority that outlasts a restart", async () => {
    const env = { XDG_STATE_HOME: folder() };
    const first = await serve({ env, args: ["--host", "0.0.0.0"] });
    const authority = join(first.data, "tls/ca.crt");
    const trusted = readFileSync(authority, "utf8");
    await eventually(() => expect(first.stdout).toContain('"second"'));
    expect([first.url.split(":")[0], first.stdout.includes(authority)]).toEqual(["https", true]);
    expect((await shell(first.stdout.match(/^curl .*/gm).join("\n"))).stdout).toContain("held by");
    expect(statSync(join(first.data, "tls/ca.key")).mode & 0o777).toBe(0o600);
    first.child.kill();
    await first.exited;

    const args = ["--host", "0.0.0.0", "--tls-name", "ledger.test", "--tls-name", "2001:db8::1"];
    const { url, data } = await serve({ env, args, data: first.data });
    const certificate = new X509Certificate(readFileSync(join(data, "tls/tls.crt")));
    expect(certificate.verify(new X509Certificate(trusted).publicKey)).toBe(true);
    expect([
      certificate.checkHost("ledger.test"),
      certificate.checkIP("2001:db8::1"),
    ]).not.toContain(undefined);

    // On this machine commands need no setting, and elsewhere they need the authority.
    expect((await cli(["claim", "a", "--node", "n", "--port", "80"], { env })).code).toBe(0);
    const watch = startCli(["get", "events", "--node", "n", "--watch"], { env });
    await eventually(() => expect(watch.stdout).toContain("80/TCP"));
    await cli(["claim", "b", "--node", "n", "--port", "81"], { env });
    await eventually(() => expect(watch.stdout).toContain("81/TCP"));
    const far = {
      PORTLEDGER_URL: url,
      PORTLEDGER_TOKEN: readFileSync(join(data, "admin-token"), "utf8"),
    };
    expect((await cli(["get", "nodes"], { env: far })).stderr).toContain("NODE_EXTRA_CA_CERTS");
    expect(
      (await cli(["get", "nodes"], { env: { ...far, NODE_EXTRA_CA_CERTS: authority } })).code,
    ).toBe(0);
  });

  test("it serves plain HTTP only if told to", async () => {
    const { url, client } = await serve({ args: ["--host", "0.0.0.0", "--plain-http"] });
    expect([url.split(":")[0], (await client.admit("n", pod("a"))).admitted]).toEqual([
      "http",
      true,
    ]);
  });
});

test("a token is listed, revoked by its id, and can be revoked again after the data is lost", async () => {
  const first = await serve();
  const run = (service, line) => cli(line.split(" "), { env: service.env });
  const create = async (service, name) =>
    JSON.parse((await run(service, `token create --role viewer --name ${name} -o json`)).stdout);
  const [old, leaked] = [await create(first, "old"), await create(first, "leaked")];
  await run(first, `token revoke ${old.id}`);
  const backup = join(folder(), "backup");
  await run(first, `export ${backup}`);
  const [late, replacement] = [await create(first, "late"), await create(first, "replacement")];
  await run(first, `token revoke ${leaked.id}`);
  const { stdout } = await run(first, "token list");
  expect(stdout).toMatch(new RegExp(`${leaked.id} +leaked +viewer .* Revoked`));
  expect(stdout + readFileSync(backup, "utf8")).not.toContain(leaked.token);

  const second = await serve();
  const { stderr } = await run(second, `import ${backup}`);
  expect([stderr.includes(leaked.id), stderr.includes(old.id)]).toEqual([true, false]);
  for (const { id } of [leaked, late])
    expect((await run(second, `token revoke ${id}`)).code).toBe(0);
  expect(
    await Promise.all([old, leaked, late, replacement].map(({ token }) => works(second, token))),
  ).toEqual([401, 401, 401, true]);
  const mistyped = (replacement.id[0] === "0" ? "1" : "0") + replacement.id.slice(1);
  expect((await run(second, `token revoke ${mistyped}`)).code).toBe(2);
});
