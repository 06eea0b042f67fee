import { cli } from "./processes";

/** Each route, with each of its options and answers, as lines. */
export async function routesOf(url) {
  const { paths } = await (await fetch(`${url}/openapi.json`)).json();
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { parameters = [], responses }]) => [
      `${method.toUpperCase()} ${path}`,
      [...parameters.map(({ name }) => name), ...Object.keys(responses)],
    ]),
  );
}

/** Each command, with the flags and choices of its help. */
export async function commandsOf(words = []) {
  const { stdout } = await cli([...words, "--help"]);
  const [, options, commands = ""] = stdout
    .split(/^Examples:/m)[0]
    .split(/^(?:Options|Commands):/m);
  const flags = options.match(/(?<=^ {2}|^ {2}-\w, )--?[\w-]+|"\w+"/gm);
  const found = [[["portledger", ...words].join(" "), flags]];
  for (const name of commands.match(/(?<=^ {2})(?!help)[\w-]+/gm) ?? [])
    found.push(...(await commandsOf([...words, name])));
  return found;
}

export async function exportsOf(root) {
  const [client, core] = [
    await import(`${root}/dist/client.js`),
    await import(`${root}/dist/core.js`),
  ];
  const methods = Object.getOwnPropertyNames(client.Client.prototype);
  return [
    ["portledger/client", Object.keys(client)],
    ["portledger/core", Object.keys(core)],
    ["Client", methods.filter((name) => !["list", "send"].includes(name))],
  ];
}

/** What a node makes of `text`, but for what differs from run to run. */
export async function storedAs({ url, env, client }, text) {
  const read = (path) =>
    fetch(url + path, { headers: { Authorization: `Bearer ${env.PORTLEDGER_TOKEN}` } });
  await client.sync("pinned", "git", text);
  const { items } = await (await read("/v1/backup/nodes/pinned")).json();
  const manifest = await (await read("/v1/nodes/pinned/manifest")).text();
  return {
    digests: items.map(
      ({ record }) => `${record.name} ${record.specDigest} ${record.metadataDigest}`,
    ),
    manifest: manifest.replace(/("uid":|"creationTimestamp":)"(?!2020-)[^"]*"/g, '$1""'),
  };
}
