import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { ApiError } from "../client";
import { keyOf } from "../core/pod/record";
import { describeClaim } from "../core/ports/claim";
import { plural } from "../core/text";
import type { Decision, Result } from "../core/values";
import { href, replaceAddress } from "./address";
import { Failure } from "./live";
import { Badge, describeHolder, describePorts, Section, Table, Warnings, When } from "./parts";
import { type Session, useSession } from "./session";

interface Verdict {
  decision: Decision;
  /** Set if it is about a node, and so holds only for the moment. */
  time?: string;
  /** The pods whose name a different pod has. */
  replacing: Set<string>;
}

async function judge(
  { client, node: own }: Session,
  manifest: string,
  node: string,
  signal: AbortSignal,
): Promise<Verdict> {
  if (!node) return { decision: await client.check(manifest, { signal }), replacing: new Set() };
  // A dry run would take a mistyped name for an empty node.
  if (!own) await client.getNode(node, { signal });
  const plain = await client.admit(node, manifest, { dryRun: true, signal });
  const replacing = new Set(
    plain.results.filter(({ reason }) => reason === "AlreadyExists").map(keyOf),
  );
  const decision =
    replacing.size > 0
      ? await client.admit(node, manifest, { dryRun: true, replace: true, signal })
      : plain;
  return { decision, replacing, time: new Date().toISOString() };
}

/** It stays for this tab, so that it is still there after a look at a node. */
function useDraft(key: string, onEdit: () => void): [string, (event: Event) => void] {
  const [text, setText] = useState(sessionStorage.getItem(key) ?? "");
  const edit = ({ currentTarget }: Event): void => {
    const { value } = currentTarget as HTMLTextAreaElement;
    setText(value);
    onEdit();
    sessionStorage.setItem(key, value.length < 1_000_000 ? value : "");
  };
  return [text, edit];
}

export function CheckPage(): VNode {
  const session = useSession();
  const [outcome, setOutcome] = useState<{ verdict?: Verdict; error?: unknown }>();
  const asking = useRef(new AbortController());
  const forget = (): void => {
    asking.current.abort();
    asking.current = new AbortController();
    setOutcome(undefined);
  };
  const [manifest, editManifest] = useDraft("manifest", forget);
  const [node, editNode] = useDraft("node", forget);
  const mayChoose = session.role !== "viewer" && session.role !== "ports" && !session.node;

  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    forget();
    setOutcome({});
    replaceAddress(href("/check"));
    const { signal } = asking.current;
    const result = await judge(
      session,
      manifest,
      session.node ?? (mayChoose ? node.trim() : ""),
      signal,
    ).then(
      (verdict) => ({ verdict, error: undefined }),
      (error) => ({ error }),
    );
    if (result.error instanceof ApiError && result.error.status.code === 401)
      session.signOut(result.error);
    else if (!signal.aborted) setOutcome(result);
  };
  return (
    <>
      <h1>Check a manifest</h1>
      <p class="soft">
        Nothing is stored.{session.node && ` It is a dry run against ${session.node}.`}
        {!mayChoose &&
          !session.node &&
          ` The role ${session.role} may not do a dry run against a node, so the manifest is judged alone.`}
      </p>
      <section>
        <form onSubmit={submit}>
          <label>
            Manifest
            <textarea
              rows={10}
              required
              spellcheck={false}
              placeholder="Kubernetes YAML, Helm output, a Compose file or a PortClaim"
              value={manifest}
              onInput={editManifest}
            />
          </label>
          {mayChoose && (
            <label>
              Dry run against node
              <input
                autocapitalize="off"
                placeholder="Leave it empty to judge the manifest alone"
                value={node}
                onInput={editNode}
              />
            </label>
          )}
          <button type="submit">Check</button>
        </form>
      </section>
      <div aria-live="polite">
        {outcome?.verdict ? (
          <Results {...outcome.verdict} />
        ) : outcome?.error ? (
          <Failure error={outcome.error} />
        ) : (
          outcome && <p class="soft">Checking…</p>
        )}
      </div>
    </>
  );
}

function Results({
  decision: { admitted, results, warnings, unjudged = [] },
  replacing,
  time,
}: Verdict): VNode {
  const refused = results.filter((each) => !each.admitted).length;
  const fits =
    unjudged.length > 0 ? `What was judged fits, but ${unjudged.length} skipped` : "All fit";
  const fine = replacing.size > 0 ? `Would replace ${plural(replacing.size, "pod")}` : fits;
  return (
    <Section title={admitted ? fine : `${refused} of ${results.length} refused`}>
      {time && (
        <p class="soft">
          As the node was at <When time={time} />.
        </p>
      )}
      {replacing.size > 0 && (
        <p class="warning">
          A live pod has the same name, so a plain POST is refused. This is what replace=true or
          portledger apply would do.
        </p>
      )}
      <Warnings texts={[...unjudged.map((each) => `Skipped: ${each}`), ...warnings]} />
      <Table
        name="results"
        items={results.toSorted((a, b) => Number(a.admitted) - Number(b.admitted))}
        keyOf={(each) => `${keyOf(each)} ${each.node} ${each.line}`}
        empty="It has no pods."
        columns={{
          Pod: keyOf,
          Verdict: (each) => (
            <Badge
              state={each.admitted ? (replacing.has(keyOf(each)) ? "Replaces" : "Fits") : "Refused"}
            />
          ),
          Ports: ({ ports }) => describePorts(ports),
          Why: (each) =>
            (each.message || each.warnings.length > 0) && (
              <>
                {reasonsOf(each).map((line) => (
                  <p key={line}>{line}</p>
                ))}
                <Warnings texts={each.warnings} />
              </>
            ),
        }}
      />
    </Section>
  );
}

/** Every clash, where the message has only the first five. */
function reasonsOf({ conflicts, reasons, message = "", line }: Result): string[] {
  const at = (number: number | undefined): string => (number ? ` (line ${number})` : "");
  const clashes = conflicts.map(
    (each) =>
      `${describeClaim(each)}${at(each.line)} is held by ${describeHolder(each.holder)}${at(each.holder.line)}${each.freePort ? `; ${each.freePort} is free` : ""}`,
  );
  const more =
    !conflicts.length || reasons.length > 1 || /hostNetwork|none of|more conflicts/.test(message);
  return more && message
    ? [...clashes, message.replaceAll(" (source api)", "") + at(line)]
    : clashes;
}
