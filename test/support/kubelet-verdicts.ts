// Changes to a pod, and the field for which a kubelet refuses it; null where it takes the pod.
// The end-to-end tests hold each row against a real kubelet.
const container = (fields) => ({ container: fields });
const spec = (fields) => ({ spec: fields });
const volume = (source) => spec({ volumes: [{ name: "v", ...source }] });
const env = (entry) => container({ env: [{ name: "A", ...entry }] });
const mounted = (...mounts) => ({
  ...volume({ emptyDir: {} }),
  ...container({ volumeMounts: mounts }),
});
const init = (fields) => spec({ initContainers: [{ name: "init", image: "app:1", ...fields }] });
const sysctl = (name, more) =>
  spec({ securityContext: { sysctls: [{ name, value: "1" }] }, ...more });
const appArmor = (name) => ({
  metadata: {
    annotations: { [`container.apparmor.security.beta.kubernetes.io/${name}`]: "unconfined" },
  },
});
const affine = (requirement) =>
  spec({
    affinity: {
      podAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          { topologyKey: "zone", labelSelector: { matchExpressions: [requirement] } },
        ],
      },
    },
  });
const probe = { tcpSocket: { port: 80 } };

export const KUBELET_VERDICTS = [
  [spec({ serviceAccountName: "web" }), "spec.serviceAccountName"],
  [volume({ secret: {} }), "spec.volumes[0].secret.secretName"],
  [volume({ configMap: { name: "c", items: [{ key: "k", path: "../up" }] } }), "items[0].path"],
  [volume({ persistentVolumeClaim: { claimName: "c" } }), "spec.volumes[0].persistentVolumeClaim"],
  [
    volume({ projected: { sources: [{ serviceAccountToken: { path: "t" } }] } }),
    "sources[0].serviceAccountToken",
  ],
  [volume({ emptyDir: {}, hostPath: { path: "/tmp" } }), "spec.volumes[0].hostPath"],
  [volume({ hostPath: {} }), "hostPath.path"],
  [volume({ hostPath: { path: "/tmp", type: "Folder" } }), "hostPath.type"],
  [env({ valueFrom: { secretKeyRef: { name: "s", key: "a/b" } } }), "secretKeyRef.key"],
  [env({ valueFrom: { fieldRef: { fieldPath: "spec.nope" } } }), "fieldRef.fieldPath"],
  [env({ value: 8080 }), "env[0].value"],
  [env({ name: "A=B" }), "env[0].name"],
  [container({ envFrom: [{ prefix: "A" }] }), "envFrom[0]"],
  [container({ command: "sleep 5" }), "containers[0].command"],
  [container({ args: ["sleep", 5] }), "args[1]"],
  [container({ imagePullPolicy: "always" }), "imagePullPolicy"],

  [container({ volumeMounts: [{ name: "none", mountPath: "/a" }] }), "volumeMounts"],
  [mounted({ name: "v", mountPath: "/a" }, { name: "v", mountPath: "/a" }), "volumeMounts"],
  [mounted({ name: "v", mountPath: "/a", subPath: "../b" }), "subPath"],
  [container({ livenessProbe: { periodSeconds: 5 } }), "livenessProbe"],
  [container({ livenessProbe: { ...probe, successThreshold: 2 } }), "livenessProbe"],
  [container({ readinessProbe: { httpGet: { port: "8080" } } }), "httpGet.port"],
  [container({ lifecycle: { preStop: {} } }), "preStop"],
  [container({ securityContext: { runAsUser: "1000" } }), "runAsUser"],
  [
    container({ securityContext: { privileged: true, allowPrivilegeEscalation: false } }),
    "privileged",
  ],
  [init({ readinessProbe: probe }), "initContainers[0].readinessProbe"],
  [spec({ restartPolicy: "Sometimes" }), "spec.restartPolicy"],
  [spec({ dnsPolicy: "None" }), "spec.dnsPolicy"],
  [spec({ hostname: "Web_1" }), "spec.hostname"],
  [spec({ activeDeadlineSeconds: 0 }), "spec.activeDeadlineSeconds"],
  [spec({ schedulingGates: [{ name: "later" }] }), "spec.schedulingGates"],
  [spec({ hostAliases: [{ ip: "gateway" }] }), "hostAliases[0].ip"],
  [spec({ tolerations: [{ key: "a", operator: "Exists", value: "b" }] }), "tolerations[0].value"],
  [mounted({ name: "v", mountPath: "/a", mountPropagation: "Bidirectional" }), "volumeMounts"],
  [mounted({ name: "v", mountPath: "/a", recursiveReadOnly: "Enabled" }), "recursiveReadOnly"],
  [sysctl("net.core.somaxconn", { hostNetwork: true }), "spec.securityContext"],
  [sysctl("kernel.shm_rmid_forced", { hostIPC: true }), "spec.securityContext"],
  [sysctl("Not a name"), "sysctls[0].name"],
  [container({ lifecycle: { preStop: { sleep: { seconds: 31 } } } }), "lifecycle"],
  [container({ resources: { limits: { "hugepages-2Mi": "2Mi" } } }), "resources"],
  [container({ securityContext: { procMount: "Unmasked" } }), "securityContext"],
  [
    container({
      securityContext: {
        allowPrivilegeEscalation: false,
        capabilities: { add: ["CAP_SYS_ADMIN"] },
      },
    }),
    "capabilities",
  ],
  [appArmor("other"), "metadata.annotations"],
  [spec({ dnsConfig: { searches: ["not a name"] } }), "dnsConfig.searches"],
  // An API server takes this one.
  [spec({ dnsConfig: { searches: ["_srv.example.com"] } }), "dnsConfig.searches"],
  [affine({ key: "a", operator: "In" }), "matchExpressions[0].values"],
  [{ metadata: { labels: { app: "my app" } } }, "metadata.labels"],
  [{ metadata: { annotations: { "prometheus.io/port": 9100 } } }, "metadata.annotations"],
  [{ metadata: { name: "a".repeat(250) } }, "metadata.name"],

  [spec({ madeUp: [1], priorityClassName: "system-node-critical" }), null],
  [spec({ automountServiceAccountToken: false, imagePullSecrets: [] }), null],
  [volume({}), null],
  [mounted({ name: "v", mountPath: "/a", readOnly: true, recursiveReadOnly: "IfPossible" }), null],
  [sysctl("net.ipv4.ip_unprivileged_port_start"), null],
  [container({ lifecycle: { preStop: { sleep: { seconds: 30 } } } }), null],
  [container({ resources: { limits: { "hugepages-2Mi": "2Mi", memory: "1Mi" } } }), null],
  [
    container({
      securityContext: { allowPrivilegeEscalation: false, capabilities: { add: ["SYS_ADMIN"] } },
    }),
    null,
  ],
  [appArmor("app"), null],
  [spec({ dnsConfig: { searches: ["example.com."] } }), null],
  [affine({ key: "a", operator: "Exists" }), null],
  [volume({ projected: { sources: [{ downwardAPI: { items: [] } }] } }), null],
  [env({ name: "my.var-1", value: null }), null],
  [env({ valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } }), null],
  [mounted({ name: "v", mountPath: "/a" }, { name: "v", mountPath: "/b", subPath: "c" }), null],
  [container({ readinessProbe: { httpGet: { port: "http" }, successThreshold: 2 } }), null],
  [container({ resources: { requests: { cpu: 0.01, memory: "1Mi" } } }), null],
  [init({ restartPolicy: "Always", readinessProbe: probe }), null],
  [{ metadata: { labels: { "example.com/tier": "" }, annotations: { Note: "any text" } } }, null],
];
