function shellQuote(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Commands to paste. They name where the token is, and never the token: this may be a log. */
export function welcome(url: string, data: string, tokenFile: string | undefined): string {
  const token = tokenFile ? `$(cat ${shellQuote(tokenFile)})` : "$PORTLEDGER_ADMIN_TOKEN";
  const curl = `curl -s${url.includes("[") ? "g" : ""} -w '\\n' -H "Authorization: Bearer ${token}"`;
  const post = (name: string): string => {
    const container = { name, image: "nginx", ports: [{ containerPort: 80, hostPort: 8080 }] };
    const pod = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name },
      spec: { containers: [container] },
    };
    return `${curl} ${shellQuote(`${url}/v1/nodes/demo/pods`)} -d ${shellQuote(JSON.stringify(pod))}`;
  };
  return [
    `Portledger is ready at ${url}`,
    `Data:  ${data}`,
    `Token: ${tokenFile ?? "from PORTLEDGER_ADMIN_TOKEN"}`,
    "",
    "Paste these in another terminal. The first pod gets port 8080; the second is told who has it.",
    "",
    post("first"),
    post("second"),
    "",
  ].join("\n");
}
