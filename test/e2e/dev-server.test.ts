// `portledger run` with a real Vite and a real terminal, and the sockets as a real lsof shows them.

import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withContainers } from "../../src/host/listeners";
import { commandOf } from "../../src/host/processes";
import { SocketTable } from "../../src/host/sockets";
import { CLI, cli, eventually, folder, ROOT, startCli } from "../support/processes";

const env = { XDG_STATE_HOME: folder() };

test("two checkouts of a Vite app each serve at the address that is printed, and again tomorrow", async () => {
  const apps = ["one", "two"].map((name) => {
    const cwd = folder({ "package.json": { scripts: { dev: "vite" } }, "index.html": name });
    symlinkSync(join(ROOT, "node_modules/.bin"), join(cwd, "bin"));
    return { name, cwd };
  });
  const serve = async ({ name, cwd }) => {
    const running = startCli(["run", "npm", "run", "dev"], {
      cwd,
      env: { ...env, PATH: `${cwd}/bin:${process.env.PATH}`, npm_config_update_notifier: "false" },
    });
    const address = () => /http:\S+/.exec(running.stderr)?.[0];
    await eventually(async () => expect(await (await fetch(address())).text()).toContain(name));
    expect((await cli(["who", new URL(address()).port], { env })).stdout).toMatch(
      new RegExp(`npm-run-dev +\\d+ +${cwd} .*vite`),
    );
    running.child.kill();
    expect((await running.done).stderr).not.toContain("warning");
    return address();
  };
  const addresses = await Promise.all(apps.map(serve));
  expect(new Set(addresses).size).toBe(2);
  expect([await serve(apps[1]), await serve(apps[0])]).toEqual(addresses.reverse());
});

/** Under `script`, which gives it a terminal. */
function onTerminal(script) {
  const cwd = folder({ script });
  const child = spawn(
    "script",
    ["-qec", `exec ${process.execPath} ${CLI} run sh script`, "/dev/null"],
    { cwd, env: { ...env, PATH: process.env.PATH } },
  );
  onTestFinished(() => void child.kill("SIGKILL"));
  const terminal = {
    screen: "",
    type: (text) => child.stdin.write(text),
    exited: once(child, "exit").then(([code]) => code),
  };
  child.stdout.on("data", (text) => {
    terminal.screen += text;
  });
  terminal.shows = (pattern) => eventually(() => expect(terminal.screen).toMatch(pattern));
  return terminal;
}

const COUNTS_INTERRUPTS = `n=0; trap 'n=$((n+1))' INT; echo run=$PPID
  while [ $n = 0 ]; do sleep 0.05; done; sleep 0.6; echo interrupts=$n`;

test("the command has the terminal, and gets a Ctrl-C once", async () => {
  const terminal = onTerminal(`read word </dev/tty; echo "got $word"; ${COUNTS_INTERRUPTS}`);
  terminal.type("hello\n");
  await terminal.shows(/got hello.*run=/s);
  terminal.type("\x03");
  await terminal.shows("interrupts=1");
  expect(await terminal.exited).toBe(0);
});

test("on a terminal too, a signal to run alone reaches the command", async () => {
  const terminal = onTerminal(COUNTS_INTERRUPTS);
  await terminal.shows(/run=\d+\r/);
  process.kill(Number(/run=(\d+)/.exec(terminal.screen)[1]), "SIGINT");
  await terminal.shows("interrupts=1");
});

test.each([
  ["run is killed", "kill -9 $PPID; wait", /left=/],
  ["the command ends", "", /left in the background/],
])("on a terminal too, nothing is left once %s", async (_, end, word) => {
  const terminal = onTerminal(`trap '' HUP; sleep 600 & echo left=$!; ${end}`);
  await terminal.shows(word);
  const pid = /left=(\d+)/.exec(terminal.screen)[1];
  await eventually(() => expect(commandOf(Number(pid))).toBeUndefined());
});

test("lsof shows the sockets that /proc does", async () => {
  const servers = [
    createServer().listen(3100, "127.0.0.1"),
    createServer().listen(3101, "::"),
    createSocket("udp4").bind(3102),
  ];
  await Promise.all(servers.map((each) => once(each, "listening")));
  onTestFinished(() => void servers.map((each) => each.close()));
  const seen = async (proc) =>
    withContainers(await new SocketTable(proc).listeners(), [])
      .filter(({ pid }) => pid === process.pid)
      .map(({ socket }) => `${socket.hostPort}/${socket.protocol} ${socket.hostIP}`)
      .sort();
  const expected = ["3100/TCP 127.0.0.1", "3101/TCP ::", "3102/UDP 0.0.0.0"];
  expect([await seen("/proc"), await seen("/nowhere")]).toEqual([expected, expected]);
});
