import { ApiError, causeOf, NoAnswerError } from "../client/errors";

/** What to do next, by an error's code. */
export function adviceFor(error: unknown): string | undefined {
  if (error instanceof NoAnswerError) {
    if (/CERT|SIGNATURE/.test(`${error.code}`))
      return "the certificate is not trusted, or is for another name; NODE_EXTRA_CA_CERTS adds an authority, such as tls/ca.crt from the service's data folder; if that folder is new, a host needs a new invitation";
    if (/HPE_|WRONG_VERSION/.test(`${error.code}`))
      return "should PORTLEDGER_URL be https:// instead of http://, or the reverse?";
    return "check PORTLEDGER_URL, and that the service runs";
  }
  if (!(error instanceof ApiError)) return undefined;
  const { reason } = error.status;
  if (causeOf(error) === "OwnNodeOnly") return "name this token's node with --node";
  if (causeOf(error) === "OwnNamespaceOnly") return "name this token's namespace with -n";
  if (reason === "Forbidden") return "use a token of another role";
  return reason === "Unauthorized" ? "check PORTLEDGER_TOKEN" : undefined;
}
