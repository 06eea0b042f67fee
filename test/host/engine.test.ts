// The lab has only Podman 4.3, so later ones are played by a stand-in.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Engine } from "../../src/host/engine";
import { folder } from "../support/processes";

test.each([
  [undefined, false],
  ["4.3.1", true],
  ["5.7.1", true],
  ["5.8.0", false],
  ["10.0.0", false],
])(
  "with the Podman version %s, that a stopped unless-stopped container keeps its ports is %s",
  async (version, keepsPorts) => {
    const socket = join(folder(), "s");
    const server = createServer(({ url }, response) => {
      if (version) response.setHeader("Libpod-API-Version", version);
      const listed = url.includes("pods") ? [] : [{ Id: "a", State: "exited", Ports: [] }];
      response.end(
        JSON.stringify(
          url.includes("/a/")
            ? { HostConfig: { RestartPolicy: { Name: "unless-stopped" } } }
            : listed,
        ),
      );
    }).listen(socket);
    onTestFinished(() => void server.close());
    await once(server, "listening");
    expect(await new Engine(socket).containers()).toMatchObject([{ keepsPorts }]);
  },
);
