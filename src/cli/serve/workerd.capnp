# What wrangler.toml says, for bare workerd. `serve` supplies the socket and the data folder.
using Workerd = import "/workerd/workerd.capnp";

const services :List(Workerd.Service) = [
  (name = "portledger", worker = .worker),
  (name = "data", disk = (writable = true)),
  # The Worker calls nobody.
  (name = "internet", network = (allow = [])),
];

# Nearly all that a request allocates dies young, so a larger young generation saves collections.
const v8Flags :List(Text) = ["--min-semi-space-size=16", "--max-semi-space-size=16"];

const config :Workerd.Config = (
  v8Flags = .v8Flags,
  services = .services,
  sockets = [(name = "http", http = (), service = "portledger")],
);

const worker :Workerd.Worker = (
  modules = [(name = "worker.js", esModule = embed "worker.js")],
  compatibilityDate = "2026-04-26",
  bindings = [
    (name = "NODE_LEDGER", durableObjectNamespace = "NodeLedger"),
    (name = "FLEET_INDEX", durableObjectNamespace = "FleetIndex"),
    (name = "POD_DIRECTORY", durableObjectNamespace = "PodDirectory"),
    (name = "DATA_FOLDER", service = "data"),
    (name = "PORTLEDGER_ADMIN_TOKEN", fromEnvironment = "PORTLEDGER_ADMIN_TOKEN"),
    (name = "PORTLEDGER_PREVIOUS_ADMIN_TOKEN", fromEnvironment = "PORTLEDGER_PREVIOUS_ADMIN_TOKEN"),
  ],
  # A key names the class's folder and seeds its ids: changing one loses the data.
  durableObjectNamespaces = [
    (className = "NodeLedger", uniqueKey = "portledger-NodeLedger", enableSql = true),
    (className = "FleetIndex", uniqueKey = "portledger-FleetIndex", enableSql = true),
    (className = "PodDirectory", uniqueKey = "portledger-PodDirectory", enableSql = true),
  ],
  durableObjectStorage = (localDisk = "data"),
);
