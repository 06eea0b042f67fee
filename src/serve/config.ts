import { COMPATIBILITY_DATE, DURABLE_OBJECTS, SECRETS, storageKeyOf } from "../protocol/bindings";

const TLS = `https = (tlsOptions = (keypair = (privateKey = embed "tls.key", certificateChain = embed "tls.crt")))`;

/** For workerd, beside the files that it embeds. Addresses, folders and secrets are given to the process. */
export function workerdConfig({ tls, cluster }: { tls: boolean; cluster: boolean }): string {
  const objects = Object.entries(DURABLE_OBJECTS);
  const bindings = [
    ...objects.map(([name, type]) => `(name = "${name}", durableObjectNamespace = "${type}")`),
    ...[...SECRETS, "PORTLEDGER_STARTED_AT"].map(
      (name) => `(name = "${name}", fromEnvironment = "${name}")`,
    ),
    // An instance of a cluster has only some of the objects' files.
    cluster
      ? `(name = "PORTLEDGER_CLUSTER", service = "peer")`
      : `(name = "PORTLEDGER_DATA", service = "data")`,
  ];
  const namespaces = objects.map(
    ([, type]) => `(className = "${type}", uniqueKey = "${storageKeyOf(type)}", enableSql = true)`,
  );
  return `using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  # Nearly all that a request allocates dies young, so a larger young generation saves collections.
  v8Flags = ["--min-semi-space-size=16", "--max-semi-space-size=16"],
  sockets = [(name = "http", service = "portledger", ${tls ? TLS : "http = ()"})],
  services = [
    (name = "portledger", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "${COMPATIBILITY_DATE}",
      bindings = [${bindings.join(", ")}],
      durableObjectNamespaces = [${namespaces.join(", ")}],
      durableObjectStorage = (localDisk = "data"),
    )),
    (name = "data", disk = (writable = true)),
    # The Worker calls nobody.
    (name = "internet", network = (allow = [])),
    ${cluster ? `(name = "peer", external = (http = ())),` : ""}
  ],
  ${cluster ? "cluster = ()," : ""}
);
`;
}
