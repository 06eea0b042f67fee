import { patienceOf, readPolicy } from "../../src/manifest/kubernetes/policy";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { toSubmissions } from "../../src/manifest/submissions";
import { toWorkloadSpec } from "../../src/workloads/spec";
import { workload } from "./pods";

/** The image `bad` never gets ready. */
export function specOf(kind, name, ports, image, spec) {
  const tolerations = [
    {
      key: "node.kubernetes.io/unreachable",
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds: 20,
    },
  ];
  const document = workload(kind, name, ports, spec, {
    tolerations,
    terminationGracePeriodSeconds: 1,
  });
  document.spec.template.spec.containers[0].image = image;
  const [read] = readManifests([{ documents: parseDocuments(JSON.stringify(document)) }]).templates;
  const [pod] = toSubmissions([{ ...read, replicas: 1 }]);
  return toWorkloadSpec(read, pod, document, {
    policy: readPolicy(read, document.spec),
    patienceMs: patienceOf(read),
  });
}
