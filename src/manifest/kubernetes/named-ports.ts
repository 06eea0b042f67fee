// Whether a cluster's pod can have its picks written into its container ports.

import { objectsIn } from "../../core/json";
import type { PortPick } from "../../core/pod/schema";
import { ANY_ADDRESS } from "../../core/ports/claim";
import { whyUnpickable } from "../../core/ports/pick";
import { quote } from "../../core/text";
import { canonicalAddress } from "../fields";

type Spec = { hostNetwork?: boolean | null; containers?: unknown; initContainers?: unknown };

export function whyUnwritable(picks: readonly PortPick[], spec: Spec): string | undefined {
  const byName = new Map<unknown, PortPick>(picks.map((pick) => [pick.name, pick]));
  for (const container of [spec.containers, spec.initContainers].flatMap(objectsIn)) {
    const ports = objectsIn(container.ports);
    for (const named of ports) {
      const pick = byName.get(named.name);
      if (!pick) continue;
      const fault = (why: string): string => `the container port ${pick.name} ${why}`;
      const hasProtocol = ({ protocol }: typeof named): boolean =>
        pick.protocols.some((each) => each === (protocol || "TCP"));
      const hasOtherAddress = ({ hostIP }: typeof named): boolean =>
        Boolean(hostIP) && (canonicalAddress(`${hostIP}`) ?? ANY_ADDRESS) !== pick.hostIP;
      if (!hasProtocol(named))
        return fault(
          `must have a protocol that its request asks for: ${pick.protocols.join(", ")}`,
        );
      if (hasOtherAddress(named)) return fault("has a hostIP, which its request must have too");
      if (spec.hostNetwork) continue;
      if (named.hostPort) return fault("cannot have a hostPort, since its request gives it one");
      const neighbour = ports.find((port) => {
        const offset = Number(port.containerPort) - Number(named.containerPort);
        const isReached = port !== named && offset >= 0 && offset < pick.count && hasProtocol(port);
        return isReached && (byName.has(port.name) || hasOtherAddress(port));
      });
      if (neighbour)
        return fault(
          `would publish ${quote(neighbour.name ?? neighbour.containerPort)} too, which has a request or a hostIP of its own`,
        );
    }
  }
  return whyUnpickable(picks, spec.hostNetwork === true);
}
