import { describe, expect, test } from "vitest";
import { list, pod, workload } from "../support/pods";
import { read } from "../support/read";

const YAML = `# café
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: app
      image: app:1
      args:
        - |
          two
          lines
      ports:
        - containerPort: 8080
          hostPort: 80
`;

function utf16(text, littleEndian) {
  const view = new DataView(new ArrayBuffer(text.length * 2));
  for (let i = 0; i < text.length; i++) view.setUint16(i * 2, text.charCodeAt(i), littleEndian);
  return new Uint8Array(view.buffer);
}

describe("files as saved", () => {
  const { manifest } = read(YAML);
  const json = JSON.stringify({ ...manifest, kind: "Pod", metadata: { name: "web" } }, null, "\t");

  test.each([
    ["a byte-order mark", `\uFEFF${YAML}`],
    ["CRLF", YAML.replaceAll("\n", "\r\n")],
    ["CR", YAML.replaceAll("\n", "\r")],
    ["UTF-16LE from PowerShell", utf16(`\uFEFF${YAML.replaceAll("\n", "\r\n")}`, true)],
    ["UTF-16BE", utf16(`\uFEFF${YAML}`, false)],
    ["UTF-16 without a mark", utf16(YAML, true)],
    ["empty documents", `---\n---\n# nothing\n---\n${YAML}---\n`],
    ["no final newline", YAML.trimEnd()],
    ["JSON with tabs", json],
    ["a JSON array", `[${json}]`],
    ["JSON values in a row", `{"kind": "Service"}\n${json}`],
  ])("%s changes nothing", (_, input) => {
    expect(read(input)).toMatchObject({ manifest, claims: ["80/TCP"], warnings: [] });
  });

  test("numbers are read as Kubernetes reads them", () => {
    expect(
      read(`${YAML}  volumes: [{defaultMode: 0644, size: 1_000, at: 22:22, day: 2026-01-01}]`)
        .manifest.spec.volumes,
    ).toEqual([{ defaultMode: 420, size: 1000, at: "22:22", day: "2026-01-01" }]);
  });

  test("a quoted port and a lower-case protocol are read as meant, with a warning", () => {
    const { claims, warnings, manifest } = read(
      YAML.replace("hostPort: 80", 'hostPort: "80"\n          protocol: udp'),
    );
    expect(claims).toEqual(["80/UDP"]);
    expect(manifest.spec.containers[0].ports).toEqual([
      { containerPort: 8080, hostPort: 80, protocol: "UDP" },
    ]);
    expect(warnings).toEqual([
      expect.stringMatching(/hostPort.*Kubernetes refuses/),
      expect.stringMatching(/protocol.*Kubernetes refuses/),
    ]);
  });
});

describe("nothing hides a claim", () => {
  test.each([
    ["hostPort:", "hostport:", "ports[0].hostport"],
    ["hostPort:", "HostPort:", "ports[0].HostPort"],
    ["hostPort:", "host_port:", "ports[0].host_port"],
    ["hostPort:", "hostProt:", "ports[0].hostProt"],
    ["ports:", "Ports:", "containers[0].Ports"],
    ["ports:", "port:", "containers[0].port"],
    ["spec:", "spec:\n  hostnetwork: true", "spec.hostnetwork"],
    ["spec:", "hostNetwork: true\nspec:", "hostNetwork: has no effect here"],
    ["          hostPort", "      hostPort", "containers[0].hostPort: has no effect here"],
    [
      "  name: web",
      "  name: web\n  annotations: {portledger/port: x}",
      "did you mean portledger/ports",
    ],
    ["kind: Pod", "kind: pod", "did you mean Pod"],
    ["kind: Pod", "Kind: Pod", "did you mean kind"],
    ["kind: Pod", "", "kind: is required"],
    ["kind: Pod", "kind:\u00a0Pod", "line 3 has a no-break"],
    ["hostPort: 80", "hostPort: {{ .Values.port }}", "unrendered template"],
    ["hostPort: 80", 'hostPort: "{{ .Values.port }}"', "unrendered template"],
  ])("%j written as %j is refused", (right, wrong, message) => {
    expect(() => read(YAML.replace(right, wrong))).toThrow(message);
  });

  test("under hostNetwork a template claims its container ports", () => {
    const daemon = workload("DaemonSet", "ds", [], {}, { hostNetwork: "yes" });
    expect(read(daemon).warnings).toContainEqual(expect.stringContaining("no port is declared"));
    daemon.spec.template.spec.containers[0].ports = [{ containerPort: 9100 }];
    expect(read(daemon).claims).toEqual(["9100/TCP"]);
  });

  test("other kinds are skipped, with a warning if they mention hostPort", () => {
    const foreign = {
      ...workload("Job", "j", [81]),
      spec: { tasks: [workload("Job", "j", [81]).spec] },
      apiVersion: "batch.volcano.sh/v1alpha1",
    };
    const config = { kind: "ConfigMap", data: { text: "{{ not a template }}" } };
    expect(read(list(pod("a", [80]), config, foreign))).toMatchObject({
      claims: ["80/TCP"],
      warnings: [expect.stringMatching(/Job "j".*mentions hostPort/)],
    });
  });

  test("a PodList's items need no kind", () => {
    expect(
      read({ kind: "PodList", items: [{ ...pod("a", [80]), kind: undefined }] }).claims,
    ).toEqual(["80/TCP"]);
  });
});
