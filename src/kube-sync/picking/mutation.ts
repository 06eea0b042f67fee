// What the mutating webhook makes of a new pod: it picks its ports, and steers it.

import { invalid } from "../../core/errors";
import type { PortPick } from "../../core/pod/schema";

import type { ReviewRequest } from "../../manifest/kubernetes/admission-review";
import { picksIn } from "../../manifest/kubernetes/annotated-ports";
import { whyUnwritable } from "../../manifest/kubernetes/named-ports";
import { schedulingOf } from "../../manifest/kubernetes/pod";
import { PORTS_ANNOTATION } from "../../manifest/kubernetes/pod-schema";
import { isOwnedBy, type KubePod, keyOfPod, numbersOf, portsOf, ticketOf } from "../pods";
import type { Reporter } from "../reporter";
import {
  type Operation,
  patchBetween,
  privatePorts,
  withoutPicks,
  withPicks,
  withTerms,
} from "./patch";
import type { Picker } from "./picker";
import { undeclaredOf } from "./sites";
import { steer } from "./steer";

/** A pod without picks can do without steering, and must not wait for it. */
const STEERING_MS = 1_000;

export async function mutate(
  { picker, reporter, audit }: { picker: Picker; reporter: Reporter; audit?: boolean },
  request: ReviewRequest,
  written: KubePod,
): Promise<{ patch?: Operation[]; warnings?: string[] }> {
  const picks = picksIn(written.metadata?.annotations ?? {});
  const bare = picks.length > 0 ? withoutPicks(written, picks) : written;
  const why = whyUnwritable(picks, bare.spec ?? {});
  if (why) throw invalid(PORTS_ANNOTATION, why);
  const { claims } = portsOf(bare);
  const scheduling = schedulingOf(written.spec ?? {});
  const isSteered = !scheduling.nodeName;
  // An audit changes nothing for fixed ports, and a DaemonSet's pod can have its node once a reservation is lifted.
  const fixed =
    audit || isOwnedBy("DaemonSet", written)
      ? { claims: [], undeclared: [] }
      : { claims, undeclared: undeclaredOf(bare) };
  if (picks.length === 0 && !(isSteered && fixed.claims.length > 0)) return {};
  reporter.requireView();

  const key = keyOfPod({
    metadata: { namespace: request.namespace, name: written.metadata?.name },
  });
  const { id } = ticketOf(written);
  const former = isOwnedBy("StatefulSet", written) ? reporter.cache.formerNumbers(key) : undefined;
  const picked =
    picks.length > 0 &&
    (await picker.pick({
      // Only a StatefulSet makes a pod again under the name of one that may still be in the cache.
      wish: {
        ...scheduling,
        key: former ? key : "",
        priority: written.spec?.priority ?? 0,
        claims,
        picks,
        shunned: privatePorts(bare, picks),
        former,
      },
      dryRun: request.dryRun === true,
      brought: id ? { ticket: id, numbers: numbersOf(written) } : undefined,
    }));
  const pod = picked ? withPicks(bare, picks, picked, claims) : written;
  if (!isSteered) return { patch: patchBetween(written, pod) };
  const sites = picked ? picked.sites : await picker.sites(AbortSignal.timeout(STEERING_MS));
  const numbers = picks.map((pick): [PortPick, number] => [
    pick,
    numbersOf(pod).get(pick.name) ?? 0,
  ]);
  const { terms, warnings } = steer(
    { ...scheduling, ...fixed, picked: numbers },
    sites,
    reporter.nodes.rules,
  );
  return { patch: patchBetween(written, terms ? withTerms(pod, terms) : pod), warnings };
}
