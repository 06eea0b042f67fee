// Runs test/scenarios/*.txt: each `> command` is followed by what it should print.
// `npx vitest run scenarios -u` writes the files anew; review the difference.
import { expect, test } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { ring } from "../support/fleet";
import { pod, portClaim, review, seen } from "../support/pods";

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

/** `web:80,81`. A range goes into the annotation. */
function podOf(text, spec) {
  const [name, written = ""] = text.split(":");
  const ports = written.split(",").filter(Boolean);
  const ranges = ports.filter((each) => each.includes("-")).map(request);
  const annotations = ranges.length > 0 ? { "portledger/ports": ranges } : undefined;
  return pod(
    name,
    ports.filter((each) => !each.includes("-")),
    { metadata: { annotations }, spec },
  );
}

/** Words with `=` are options. */
function split(words) {
  const options = words.filter((word) => word.includes("="));
  return [words.filter((word) => !options.includes(word)), options.join("&")];
}

function commands(node, advance) {
  const [uids, nodes] = [new Map(), [node]];
  const outcome = ({ status, body }) => (status < 300 ? body.status.state : body.reason);
  const plain = (text) =>
    nodes.reduce((left, { name }, i) => left.replaceAll(name, `node${i || ""}`), text);
  const verdict = ({ name, uid, admitted, state, ports, reason, message }) => {
    if (uid && state !== "Refused") uids.set(name, uid);
    return admitted
      ? `${state} ${ports.map(span).join(" ")}`.trim()
      : `${state} ${reason}: ${plain(message)}`;
  };
  const verdicts = ({ results }) =>
    results.map((each) => `${each.name} ${verdict(each)}`).join("\n");
  return {
    async claim(name, ...words) {
      const [ports, query] = split(words);
      return verdict((await node.admit(portClaim(name, ...ports.map(request)), query)).result);
    },
    async admit(...words) {
      const [pods, query] = split(words);
      return verdicts(
        await node.admit(
          pods.map((each) => podOf(each)),
          query,
        ),
      );
    },
    async sync(source, ...words) {
      const [pods, query] = split(words);
      return verdicts(
        await node.sync(
          source,
          pods.map((each) => podOf(each)),
          query,
        ),
      );
    },
    /** Pods as `web:80` or `web:80:Failed`, and listeners as numbers. Options: `by` and `at`, in seconds from now. */
    async report(...words) {
      const [things, query] = split(words);
      const { by, at = 0 } = Object.fromEntries(new URLSearchParams(query));
      const pods = things
        .filter((each) => !Number(each))
        .map((text) => {
          const [name, ports, phase = "Running"] = text.split(":");
          return seen({ name, uid: uids.get(name) ?? name }, ports.split(","), { phase });
        });
      const listeners = things.filter(Number).map((hostPort) => ({ hostPort }));
      const observedAt = new Date(Date.now() + at * 1000).toISOString();
      return (await node.report({ pods, listeners, observedAt }, by)).body.applied
        ? undefined
        : "ignored";
    },
    /** The kubelet polls. */
    fetch: async () => (await node.served())?.join(" ") || "none",
    /** Kubernetes asks whether it may put a pod on the node. */
    async webhook(text) {
      const { body } = await api(
        "POST",
        "/v1/kubernetes/validate",
        review(podOf(text, { nodeName: node.name })),
      );
      return body.response.allowed ? "allowed" : plain(body.response.status.message);
    },
    /** Another node, for `place`. */
    async join() {
      nodes.push(newNode());
    },
    async place(text) {
      const labels = { scenario: node.name };
      for (const each of nodes) await each.call("PATCH", "", { metadata: { labels } });
      for (const each of nodes) await ring(each);
      const [result] = (await api("POST", "/v1/placements", podOf(text, { nodeSelector: labels })))
        .body.results;
      return plain(`${verdict(result)}${result.node ? ` on ${result.node}` : ""}`);
    },
    async get(name) {
      const { status, reason } = await node.get(name);
      return (
        reason ?? `${status.state} ${status.ports.map(span).join(" ")} (source ${status.source})`
      );
    },
    async where(name) {
      const held = await Promise.all(nodes.map((each) => each.get(name)));
      return plain(held.flatMap(({ spec }) => spec?.nodeName ?? []).join(" ")) || "nowhere";
    },
    release: async (name) => outcome(await node.delete(name, `uid=${uids.get(name)}`)),
    delete: async (name, query) => outcome(await node.delete(name, query)),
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
