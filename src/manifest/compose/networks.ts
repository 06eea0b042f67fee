import { isObject } from "../../core/json";
import { canonicalAddress } from "../fields";

const OPTION = "com.docker.network.bridge.host_binding_ipv4";

/**
 * The address of a service's ports that name none, if its networks set one. Where they differ,
 * Docker's choice is not known, so all addresses are taken to be in use.
 */
export function defaultBinding(
  joined: readonly unknown[],
  setting: (network: string, ...path: string[]) => unknown,
): string | undefined {
  const names = joined.flatMap((each) => (isObject(each) ? Object.keys(each) : each));
  const addresses = (names.length > 0 ? names : ["default"])
    .filter((name) => `${setting(`${name}`, "internal")}` !== "true")
    .map((name) => setting(`${name}`, "driver_opts", OPTION));
  const [first] = addresses;
  return typeof first === "string" && addresses.every((each) => each === first)
    ? canonicalAddress(first)
    : undefined;
}
