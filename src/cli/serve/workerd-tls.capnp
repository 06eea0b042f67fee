# The same service behind TLS. `serve` puts the two files on the import path.
using Workerd = import "/workerd/workerd.capnp";
using Plain = import "workerd.capnp";

const config :Workerd.Config = (
  v8Flags = Plain.v8Flags,
  services = Plain.services,
  sockets = [(
    name = "http",
    service = "portledger",
    https = (tlsOptions = (keypair = (privateKey = embed "/tls.key", certificateChain = embed "/tls.crt"))),
  )],
);
