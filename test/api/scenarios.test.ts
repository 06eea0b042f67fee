// Runs test/scenarios/*.txt: each `> command` is followed by what it should print.
// `npx vitest run scenarios -u` writes the files anew; review the difference.
import { expect, test } from "vitest";
import { newNode, stopClock } from "../support/api";
import { list, portClaim } from "../support/pods";

const files = import.meta.glob("../scenarios/*.txt", {
  query: "?raw",
  import: "default",
  eager: true,
});

const span = ({ hostPort, count, protocol }) =>
  `${hostPort}${count > 1 ? `-${hostPort + count - 1}` : ""}/${protocol}`;

/** `80`, `49152-65535/UDP`, or a pick: `3@7000-7999/TCP+UDP`. */
function request(text, index) {
  const [, count, where, protocols = "TCP"] = /^(?:(\d+)@)?([^/]+)(?:\/(.+))?$/.exec(text);
  const [first, last = first] = where.split("-").map(Number);
  const numbers = count
    ? { pool: where, count: Number(count) }
    : { hostPort: first, count: last - first + 1 };
  return { name: `p${index}`, protocols: protocols.split("+"), ...numbers };
}

function commands(node, advance) {
  const uids = new Map();
  const outcome = ({ status, body }) => (status < 300 ? body.status.state : body.reason);
  return {
    async claim(name, ...words) {
      const requests = words.filter((word) => !word.includes("=")).map(request);
      const { result } = await node.admit(
        list(portClaim(name, ...requests)),
        words.filter((word) => word.includes("=")).join("&"),
      );
      uids.set(name, result.uid);
      const why = result.message?.replaceAll(node.name, "node");
      return result.admitted
        ? `Granted ${result.ports.map(span).join(" ")}`
        : `${result.state} ${result.reason}: ${why}`;
    },
    release: async (name) => outcome(await node.delete(name, `uid=${uids.get(name)}`)),
    renew: async (name) =>
      outcome(await node.call("POST", `/pods/default/${name}/renew?uid=${uids.get(name)}`)),
    status: async (name, phase) => outcome(await node.setPhase(name, phase)),
    node: async (...yaml) => void (await node.set(`spec: ${yaml.join(" ")}`)),
    ports: async () =>
      (await node.call("GET", "/ports")).body.items
        .map((held) => `${span(held)} ${held.holder.name}`)
        .join("\n") || "none",
    history: async (port) =>
      (await node.events(`port=${port}`))
        .map(
          (event) =>
            `${event.lastTimestamp.slice(11, 19)} ${event.reason} ${event.involvedObject.name}`,
        )
        .join("\n"),
    after: (seconds) => void advance(Number.parseInt(seconds, 10)),
    restart: () => node.restart(),
  };
}

test.each(Object.keys(files))("%s", async (path) => {
  const known = commands(newNode(), stopClock());
  const transcript = [];
  for (const line of files[path].split("\n").filter((each) => /^(#|>|$)/.test(each))) {
    const [prompt, name, ...words] = line.split(" ");
    const output = prompt === ">" ? await known[name](...words) : undefined;
    transcript.push(line, ...(output ? [output] : []));
  }
  await expect(transcript.join("\n")).toMatchFileSnapshot(path);
});
