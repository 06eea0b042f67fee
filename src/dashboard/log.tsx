import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { collect } from "../client";
import { objectsIn } from "../core/json";
import { printableLines } from "../core/text";
import type { StoredPod } from "../protocol/schemas";
import { Shown, useLive } from "./live";
import { Section } from "./parts";
import { useSession } from "./session";

const LINES = 200;

export function Log({ pod: { metadata, spec } }: { pod: StoredPod }): VNode {
  const { client } = useSession();
  const [previous, setPrevious] = useState(false);
  const [container, setContainer] = useState("");
  const live = useLive(`${previous} ${container}`, async (signal) => {
    const query = { tailLines: LINES, previous, container: container || undefined, signal };
    const pieces = await collect(client.log({ ...metadata, node: spec.nodeName ?? "" }, query));
    return printableLines(pieces.join(""));
  });
  const top = useRef<HTMLDivElement>(null);
  useEffect(() => top.current?.scrollIntoView(), []);
  const names = [spec.containers, spec.initContainers]
    .flatMap(objectsIn)
    .map(({ name }) => `${name}`);
  return (
    <div ref={top}>
      <Section title={`The last ${LINES} lines of ${metadata.name}`}>
        <p class="pager">
          <button type="button" aria-pressed={previous} onClick={() => setPrevious(!previous)}>
            {previous ? "Show this run" : "Show the run before"}
          </button>
          {names.length > 1 &&
            names.map((name) => (
              <button
                key={name}
                type="button"
                aria-pressed={name === container}
                onClick={() => setContainer(name)}
              >
                {name}
              </button>
            ))}
        </p>
        <Shown live={live}>{(text) => <pre>{text || "It has written nothing."}</pre>}</Shown>
      </Section>
    </div>
  );
}
