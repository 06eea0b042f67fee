import { shellQuote } from "../host/terminal";

function howToTrust(authority: string): string[] {
  return [
    `TLS:   signed by an authority of its own, ${authority}`,
    "       Copy that file to other machines, and trust it there:",
    "         portledger and Node   NODE_EXTRA_CA_CERTS=/path/to/ca.crt",
    "         a kubelet             SSL_CERT_FILE=/path/to/ca.crt",
    "         curl                  --cacert /path/to/ca.crt",
  ];
}

/** Commands to paste. They name where the token is, and never the token: this may be a log. */
export function welcome(url: string, data: string, tokenFile?: string, authority?: string): string {
  const token = tokenFile ? `$(cat ${shellQuote(tokenFile)})` : "$PORTLEDGER_ADMIN_TOKEN";
  const trust = authority ? ` --cacert ${shellQuote(authority)}` : "";
  const curl = `curl -s${url.includes("[") ? "g" : ""}${trust} -H "Authorization: Bearer ${token}"`;
  // No real node has this name, so deleting it by force does no harm.
  const node = `${url}/v1/nodes/demo.invalid`;
  const post = (name: string): string => {
    const container = { name, image: "nginx", ports: [{ containerPort: 80, hostPort: 8080 }] };
    const pod = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name },
      spec: { containers: [container] },
    };
    return `${curl} -w '\\n' ${shellQuote(`${node}/pods`)} -d ${shellQuote(JSON.stringify(pod))}`;
  };
  return [
    `Portledger is ready at ${url}`,
    `Data:  ${data}`,
    `Token: ${tokenFile ?? "from PORTLEDGER_ADMIN_TOKEN"}`,
    ...(authority ? howToTrust(authority) : []),
    "",
    "Paste these in another terminal. The first pod gets port 8080; the second is told who has it.",
    "Their node is then deleted.",
    "",
    post("first"),
    `${post("second")}; ${curl} -o /dev/null -X DELETE ${shellQuote(`${node}?force=true`)}`,
    "",
  ].join("\n");
}
