import { once } from "node:events";
import { createServer } from "node:net";
import { load } from "js-yaml";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { pod, times } from "../support/pods";
import { cli, eventually, serve, TOKEN } from "../support/processes";

test("serve goes on while nobody reads its log, says what it dropped, and still stops", async () => {
  const service = await serve();
  const flood = async () => {
    service.child.stderr.pause();
    for (let round = 0; round < 150; round++)
      await Promise.all(
        times(20, () =>
          fetch(`${service.url}/v1/${"x".repeat(5000)}`).then((answer) => answer.text()),
        ),
      );
  };
  await flood();
  expect((await service.client.admit("n", pod("a"))).admitted).toBe(true);
  service.child.stderr.resume();
  await eventually(() => {
    const lines = service.stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(lines.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(3000);
  });
  await flood();
  service.child.kill();
  expect(await service.exited).toBe(0);
});

test.each([
  ["ws sends a header", (...args) => args, [/^portledger$/]],
  [
    "a class that cannot send one gets a ticket",
    (url, protocols) => [url, protocols],
    [/^portledger$/, /^portledger,ticket\.[\w.-]+$/],
  ],
])("a watch offers no token as a protocol: %s", async (_, keep, expected) => {
  const { client } = await serve();
  await client.admit("n", pod("a"));
  const offered = [];
  class Spy extends WebSocket {
    constructor(...args) {
      super(...keep(...args));
      offered.push(`${args[1]}`);
    }
  }
  const events = client.watch("n", { since: 0, WebSocket: Spy });
  expect((await events.next()).value.reason).toBe("Granted");
  await events.return();
  expect(offered).toEqual(expected.map((each) => expect.stringMatching(each)));
});

test("JSON, YAML and a backup escape what a terminal would obey, and read back the same", async () => {
  const { client, env } = await serve();
  const annotations = {
    "k\u202e": "a\u009b2J\u202e\u007f",
    long: `${"word ".repeat(40)}\u2066\nnext\tline`,
  };
  await client.admit("n", pod("a", [], { metadata: { annotations } }));
  for (const [args, parse] of [
    ["get pod a -o json", JSON.parse],
    ["get pod a -o yaml", load],
    ["describe pod a -o json", JSON.parse],
    ["export"],
  ]) {
    const { stdout } = await cli(args.split(" "), { env });
    expect(stdout).toMatch(/^[\n -~]+$/);
    if (parse) expect(parse(stdout).metadata.annotations).toEqual(annotations);
  }
});

test.each(["get nodes", "agent --node n --once"])(
  "%s says so when its first connection is closed at once",
  async (line) => {
    const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => server.close());
    await once(server, "listening");
    const env = {
      PORTLEDGER_URL: `http://127.0.0.1:${server.address().port}`,
      PORTLEDGER_TOKEN: TOKEN,
    };
    expect(await cli(line.split(" "), { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no answer from"),
    });
  },
);
