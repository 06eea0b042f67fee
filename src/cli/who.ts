import { collect } from "../client/client";
import { unlessMissing } from "../client/errors";
import { holderOf } from "../core/pod/holder";
import { claimsOfSearch, describeClaim, meetsAny } from "../core/ports/claim";
import type { Claim } from "../core/values";
import { EXIT } from "../host/errors";
import { connectOrStart } from "../host/private-service";
import { complain, print, printJson, printTable } from "../host/terminal";
import { type LocalHolder, ofClaim, ofListener } from "../local/holders";
import { isThisMachine, Machine, type Survey, thisNodeName } from "../local/machine";
import type { FleetPort } from "../protocol/schemas";
import { type Column, PORT_COLUMNS, toRows } from "./columns";
import { printEvents } from "./describe";
import { parsePort, readPorts } from "./get";

/** With `local`, for a holder on this machine that is no pod. */
type Held = FleetPort & { local?: LocalHolder };

const LOCAL_COLUMNS: Column<Held>[] = [
  ["PORT", describeClaim],
  ["KIND", ({ local }) => local?.kind],
  ["HOLDER", ({ local }) => local?.name],
  ["PID", ({ local }) => local?.pid],
  ["FOLDER", ({ local }) => local?.folder],
  ["COMMAND OR CONTAINER", ({ local }) => local?.container ?? local?.command?.slice(0, 200)],
];

export async function who(
  written: string,
  { node, output }: { node?: string; output: string },
): Promise<number> {
  const { port, protocol } = parsePort(written);
  const { client, isPrivate } = await connectOrStart();
  const here = node ?? thisNodeName();
  const sought = (claimsOfSearch({ port }) ?? []).filter(
    (each) => each.protocol === (protocol ?? each.protocol),
  );
  const survey = (await isThisMachine(client, here))
    ? await new Machine(client, here).survey(sought)
    : undefined;
  // The fleet view lags, so this machine's own ledger is asked.
  const own = await readPorts(client, { node: here, port, protocol }).catch((error) =>
    survey || !node ? unlessMissing(error) : Promise.reject(error),
  );
  const others = node
    ? []
    : (await readPorts(client, { port, protocol })).filter((each) => each.node !== here);
  const items: Held[] = [
    ...(survey ? asSeen(own ?? [], survey, here, sought) : (own ?? [])),
    ...others,
  ];
  for (const warning of survey?.warnings ?? []) complain("warning", warning);
  if (output === "json") {
    const flat = items.map(({ local, holder, ...rest }) => ({
      ...rest,
      holder: { ...local, ...holder },
    }));
    printJson({ apiVersion: "v1", kind: "PortList", metadata: {}, items: flat });
    return EXIT.fine;
  }
  const [local, rest] = [items.filter((each) => each.local), items.filter((each) => !each.local)];
  if (local.length > 0) printTable(toRows(LOCAL_COLUMNS, local));
  if (local.length > 0 && rest.length > 0) print();
  if (rest.length > 0) printTable(toRows(PORT_COLUMNS, rest));
  if (items.length === 0)
    printTable([
      [`Nobody holds port ${written} on ${node ?? (isPrivate ? "this machine" : "any node")}.`],
    ]);
  if (node && own) printEvents("History", node, await collect(client.events(node, { port })));
  return EXIT.fine;
}

/** The ledger's holders without those that are gone, and the real sockets in place of reported ones. */
function asSeen(held: readonly FleetPort[], survey: Survey, node: string, sought: Claim[]): Held[] {
  const claims = held.flatMap((each): Held[] => {
    const { kind, uid } = each.holder;
    if (kind === "Listener" || survey.abandoned.some(({ metadata }) => metadata.uid === uid))
      return [];
    const pod = survey.pods.find(({ metadata }) => metadata.uid === uid);
    return [{ ...each, local: pod && ofClaim(pod, each, survey) }];
  });
  const explained = claims.filter(
    ({ local, holder }) => holder.kind === "Pod" && (!local || local.pid || local.container),
  );
  const sockets = survey.listeners
    .filter(({ socket }) => meetsAny([socket], sought) && !meetsAny([socket], explained))
    .map((listener): Held => {
      const { socket, process } = listener;
      return {
        node,
        ...socket,
        holder: holderOf({ socket, process }),
        local: ofListener(listener),
      };
    });
  return [...claims, ...sockets];
}
