// Proves that a cluster's webhooks pick a port and guard it. Its pods name a node that does not
// exist, so nothing runs.

import { randomBytes } from "node:crypto";
import { printable } from "../core/text";
import { EXIT, reasonOf, UsageError } from "../host/errors";
import { complain, print } from "../host/terminal";
import { PORTS_ANNOTATION } from "../manifest/kubernetes/pod-schema";
import { inNamespace, KubeApi } from "./kube-api";
import { type KubePod, numbersOf } from "./pods";

export async function kubeTest(flags: { kubeconfig?: string; namespace: string }): Promise<number> {
  const api = new KubeApi(flags.kubeconfig, new AbortController().signal);
  const pods = inNamespace(flags.namespace, "pods");
  const name = `host-port-test-${randomBytes(4).toString("hex")}`;
  const podOf = (metadata: object, ports?: object[]): object => ({
    metadata,
    spec: {
      nodeName: `${name}.invalid`,
      containers: [{ name: "none", image: "none.invalid/none", ports }],
    },
  });
  const fail = (why: string): number => {
    complain("error", why);
    return EXIT.refused;
  };

  const annotations = { [PORTS_ANNOTATION]: "[{name: test, pool: 20000-29999}]" };
  const { object } = await api
    .create<KubePod>(pods, podOf({ name, annotations }))
    .catch((error) => {
      throw new UsageError(
        `cannot create a pod with a host port in ${flags.namespace}: ${reasonOf(error)}`,
      );
    });
  try {
    const port = numbersOf(object).get("test");
    if (!port)
      return fail(`a pod got no picked port; is the namespace ${flags.namespace} guarded?`);
    print(`a pod that asked for a port was given ${port}`);
    const rival = podOf({ name: `${name}-rival` }, [{ containerPort: port, hostPort: port }]);
    const [how, said] = await api.create(pods, rival, { dryRun: "All" }).then(
      ({ warnings }) => ["warned of, since this is an audit", warnings],
      (error) => ["refused", reasonOf(error)],
    );
    if (!said?.includes(`${flags.namespace}/${name}`))
      return fail(`a second pod on that port was not told who has it${said ? `: ${said}` : ""}`);
    print(printable(`a second pod on that port was ${how}: ${said}`));
    return EXIT.fine;
  } finally {
    await api.delete(`${pods}/${name}`);
  }
}
