import { expect, test } from "vitest";
import { configSchema } from "../../src/local/compose/config";
import { toService } from "../../src/local/compose/plan";

test("a port without an address is claimed on its network's host_binding_ipv4", () => {
  const ports = [
    { target: 80, published: "80" },
    { target: 81, published: "81", host_ip: "127.0.0.3" },
  ];
  const { services } = configSchema.parse({
    name: "a",
    services: { web: { ports, networks: { default: null } } },
    networks: {
      default: { driver_opts: { "com.docker.network.bridge.host_binding_ipv4": "127.0.0.2" } },
    },
  });
  const { slots } = toService("web", "web", services.web);
  expect(slots.map(({ lanes }) => lanes[0].hostIP)).toEqual(["127.0.0.2", "127.0.0.3"]);
});
