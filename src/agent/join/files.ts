// The files that make a machine a host.

import { realpathSync } from "node:fs";
import { AUTHORITY_DAYS, issue, makeAuthority } from "../../host/certificates";
import type { Invitation } from "../../host/invitation";
import { type Machine, OWN_NETWORK } from "./machine";

export interface HostFile {
  path: string;
  text: string;
  mode: number;
}

export const HOME = "/etc/portledger";
export const ENVIRONMENT = `${HOME}/agent.env`;
export const SERVICE_AUTHORITY = `${HOME}/ca.crt`;
export const PODS = "/var/lib/portledger/pods";
export const DROP_INS = `${HOME}/kubelet.conf.d`;
export const KUBELET_PORT = 10_250;
export const UNITS = { kubelet: "portledger-kubelet.service", agent: "portledger-agent.service" };

const PKI = `${HOME}/pki`;
const KUBELET_CONFIG = `${HOME}/kubelet.yaml`;

const open = (path: string, text: string): HostFile => ({ path, text, mode: 0o644 });
const closed = (path: string, text: string): HostFile => ({ path, text, mode: 0o600 });

export function environmentFile({ url, authority }: Invitation, token: string): HostFile {
  const trust = authority ? `NODE_EXTRA_CA_CERTS=${SERVICE_AUTHORITY}\n` : "";
  return closed(ENVIRONMENT, `PORTLEDGER_URL=${url}\nPORTLEDGER_TOKEN=${token}\n${trust}`);
}

/** The authority's key is dropped, so nobody but the agent ever gets into the kubelet. */
export async function certificateFiles(): Promise<HostFile[]> {
  const authority = await makeAuthority();
  const days = AUTHORITY_DAYS;
  const kubelet = await issue(authority, { subject: "kubelet", names: ["127.0.0.1"], days });
  const agent = await issue(authority, { subject: "portledger-agent", days });
  return [
    open(`${PKI}/ca.crt`, authority.cert),
    open(`${PKI}/kubelet.crt`, kubelet.cert),
    closed(`${PKI}/kubelet.key`, kubelet.key),
    open(`${PKI}/agent.crt`, agent.cert),
    closed(`${PKI}/agent.key`, agent.key),
  ];
}

export function settingsFiles(
  machine: Machine,
  node: string,
  { authority }: Invitation,
): HostFile[] {
  return [
    ...(authority ? [open(SERVICE_AUTHORITY, authority.toString())] : []),
    open(KUBELET_CONFIG, kubeletConfig(machine)),
    ...(machine.subnet ? [open(OWN_NETWORK, network(machine.subnet))] : []),
    open(`/etc/systemd/system/${UNITS.kubelet}`, kubeletUnit(machine, node)),
    open(`/etc/systemd/system/${UNITS.agent}`, agentUnit(node)),
  ];
}

function kubeletConfig({ runtime, cgroupDriver, resolvConf }: Machine): string {
  return `# From portledger join. Put your own settings in ${DROP_INS}/NAME.conf.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: ${PODS}
containerRuntimeEndpoint: unix://${runtime.socket}
cgroupDriver: ${cgroupDriver}
failSwapOn: false
${resolvConf ? `resolvConf: ${resolvConf}\n` : ""}address: 127.0.0.1
port: ${KUBELET_PORT}
readOnlyPort: 0
healthzPort: 0
tlsCertFile: ${PKI}/kubelet.crt
tlsPrivateKeyFile: ${PKI}/kubelet.key
authentication:
  anonymous:
    enabled: false
  webhook:
    enabled: false
  x509:
    clientCAFile: ${PKI}/ca.crt
# The agent has the only certificate.
authorization:
  mode: AlwaysAllow
`;
}

function network(subnet: string): string {
  const bridge = {
    ...{ type: "bridge", bridge: "portledger0", isGateway: true, ipMasq: true, hairpinMode: true },
    ipam: { type: "host-local", ranges: [[{ subnet }]], routes: [{ dst: "0.0.0.0/0" }] },
  };
  const plugins = [bridge, { type: "portmap", capabilities: { portMappings: true } }];
  return `${JSON.stringify({ cniVersion: "0.4.0", name: "portledger", plugins }, null, 2)}\n`;
}

/** Neither waits for the network to be up: a host that is cut off still has pods to start. */
function unit(description: string, order: string, command: string[], more = ""): string {
  return `[Unit]
Description=${description}
${order}
StartLimitIntervalSec=0

[Service]
ExecStart=${command.map(unitWord).join(" ")}
Restart=always
RestartSec=2
${more}
[Install]
WantedBy=multi-user.target
`;
}

function unitWord(word: string): string {
  return /^[\w/.:=@+-]+$/.test(word) ? word : JSON.stringify(word).replaceAll("%", "%%");
}

function kubeletUnit({ kubelet, runtime }: Machine, node: string): string {
  return unit(
    "Kubelet for Portledger",
    `Wants=${runtime.unit}\nAfter=${runtime.unit} network.target`,
    [
      kubelet,
      `--config=${KUBELET_CONFIG}`,
      `--config-dir=${DROP_INS}`,
      `--hostname-override=${node}`,
    ],
    `# Without a master it looks its own name up at each step of a pod, which must not hang while DNS is away.
Environment="RES_OPTIONS=timeout:1 attempts:1"
`,
  );
}

function agentUnit(node: string): string {
  const command = [
    ...[process.execPath, realpathSync(`${process.argv[1]}`), "agent", "--node", node],
    ...["--out", PODS, "--kubelet", `https://127.0.0.1:${KUBELET_PORT}`],
    ...["--kubelet-ca", `${PKI}/ca.crt`],
    ...["--kubelet-cert", `${PKI}/agent.crt`, "--kubelet-key", `${PKI}/agent.key`],
  ];
  const confinement = `EnvironmentFile=${ENVIRONMENT}
# To name other users' processes, and to give a volume's files to the pod's fsGroup.
CapabilityBoundingSet=CAP_SYS_PTRACE CAP_DAC_READ_SEARCH CAP_CHOWN
NoNewPrivileges=true
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths=${PODS}
`;
  return unit("Portledger agent", `After=${UNITS.kubelet} network.target`, command, confinement);
}
