import { describe, expect, test } from "vitest";
import { check } from "../support/api";
import { read } from "../support/read";

const withPorts = (...entries) =>
  `services:\n  web:\n    image: x\n    ports:\n${entries.map((entry) => `      - ${entry}\n`).join("")}`;
const variable = (name) => `\${${name}}`;

describe("ports", () => {
  test.each([
    ["22:22", ["22/TCP"]],
    ["127.0.0.1:53:53/UDP", ["127.0.0.1:53/UDP"]],
    ['"::1:6000:6000"', ["[::1]:6000/TCP"]],
    ['"[::1]:6001:6001"', ["[::1]:6001/TCP"]],
    ['":::80:80"', ["80/TCP"]],
    ["9000-9009:8000-8009/sctp", ["9000-9009/SCTP"]],
    ["80", []],
    ["3000-3005", []],
    ['":80"', []],
    ["0:80", []],
    ["127.0.0.1::80", []],
    [
      '{target: 80, published: "8080", host_ip: 10.0.0.1, protocol: udp, mode: host}',
      ["10.0.0.1:8080/UDP"],
    ],
    ["{target: 80}", []],
  ])("%s claims %j", (entry, claims) => {
    expect(read(withPorts(entry))).toMatchObject({ claims, warnings: [] });
  });

  test("a repeated entry collapses, and both address families may be listed", () => {
    expect(
      read(withPorts("80:80", "0.0.0.0:80:80", '"[::]:80:80"')).templates[0].demand.claims,
    ).toHaveLength(2);
  });

  test.each([
    [["80:80-81"], "maps 1 host ports to 2"],
    [["70000:80"], '"70000" is not a port'],
    [["localhost:80:80"], '"localhost" is not an IPv4 or IPv6 address'],
    [["80:80/http"], "must be TCP or UDP or SCTP"],
    [["80:80", '"[::1]:80:80"'], "overlaps host port 80/TCP of the same service"],
    [["0.0.0.0:80-81:80-81", "10.0.0.1:81:81"], "overlaps host port"],
    [["80:80", "80:81"], "ports[1]: repeats host port 80/TCP"],
    [["{target: 80, Published: 80}"], "did you mean published"],
    [[`${variable("PORT:?pick one")}:80`], 'needs the variable PORT: "pick one"'],
    [[`80:${variable("PORT")}`], 'variable "PORT" is not set'],
    [["${PORT:80"], "malformed variable"],
  ])("%j is refused", (entries, message) => {
    expect(() => read(withPorts(...entries))).toThrow(message);
  });
});

describe("variables", () => {
  const values = { SET: "81", EMPTY: "" };

  test.each([
    ["$SET", 81],
    [variable("SET:-80"), 81],
    [variable("EMPTY:-80"), 80],
    [`8${variable("EMPTY-0")}`, 8],
    [variable("UNSET-80"), 80],
    [variable(`UNSET:-${variable(`EMPTY:-${variable("SET")}`)}`), 81],
    [variable(`SET:-${variable("UNSET:?unused")}`), 81],
    [variable("SET:+82"), 82],
    [`8${variable("UNSET:+2")}`, 8],
  ])("%s is %i", (text, port) => {
    expect(read(withPorts(`"${text}:80"`), { variables: (name) => values[name] })).toMatchObject({
      claims: [`${port}/TCP`],
      warnings: [],
    });
  });

  test("an unset one leaves the port to chance, with a warning", () => {
    expect(read(withPorts(`"${variable("PORT")}:80"`))).toMatchObject({
      claims: [],
      warnings: [expect.stringMatching(/PORT is not set.*random/)],
    });
  });

  test("fields that are not read are not interpolated", () => {
    expect(
      read(`${withPorts("80:80")}    environment: ["A=${variable("SECRET:?")}"]`).warnings,
    ).toEqual([]);
  });

  test("a default that lands on another service's port is a clash that names both", async () => {
    const { results } = await check({
      services: { a: { ports: ["80:80"] }, b: { ports: [`${variable("WEB:-80")}:81`] } },
    });
    expect(results[1]).toMatchObject({
      name: "b",
      admitted: false,
      conflicts: [{ holder: { name: "a" } }],
    });
  });
});

describe("services", () => {
  test("merge keys are shallow", () => {
    const text =
      'x-base: &base {ports: ["80:80"]}\nservices:\n  a: {<<: *base}\n  b: {<<: *base, ports: ["81:80"]}';
    expect(read(text).claims).toEqual(["80/TCP", "81/TCP"]);
  });

  test("a clash comes with the line of each side", async () => {
    const { results } = await check(
      'services:\n  a:\n    ports:\n      -\t"80:80"\n  b:\n    image: b\n    ports: [81:81,\n    80:80]\n',
    );
    expect(results).toMatchObject([
      { line: 2 },
      { line: 8, conflicts: [{ line: 8, holder: { line: 4 } }] },
    ]);
  });

  test("profiles are off unless asked for", async () => {
    const file = {
      services: { a: { ports: ["80:80"] }, b: { ports: ["80:80"], profiles: ["debug"] } },
    };
    expect([(await check(file)).admitted, (await check(file, "profile=x,debug")).admitted]).toEqual(
      [true, false],
    );
  });

  test("replicas are judged one by one, in the project's namespace", async () => {
    const { results } = await check({
      name: "My_Shop",
      services: { Web_UI: { ports: ["80:80"], deploy: { replicas: 2 } } },
    });
    expect(results.map(({ namespace, name, state }) => `${namespace}/${name} ${state}`)).toEqual([
      "my-shop/web-ui Granted",
      "my-shop/web-ui-2 Refused",
    ]);
  });

  test("on the host network the container's own ports are claimed", () => {
    expect(read(`${withPorts("8080:80")}    network_mode: host`)).toMatchObject({
      claims: ["80/TCP"],
      warnings: [expect.stringContaining("host network")],
    });
  });

  test.each([
    [{ include: ["other.yaml"], services: { a: {} } }, 1],
    [{ services: { a: { extends: { file: "other.yaml", service: "b" } } } }, 1],
    [{ services: { a: { extends: "b" }, b: { ports: ["80:80"] } } }, 0],
    [{ services: { a: { extends: "b" }, b: { image: "x" } } }, 0],
  ])("%j warns %i times of ports that it hides", (file, count) => {
    expect(
      read(file).warnings.filter((warning) => warning.includes("is not followed")),
    ).toHaveLength(count);
  });

  test.each([
    [{ Ports: ["80:80"] }, "did you mean ports"],
    [{ ports: "80:80" }, "ports: must be a list"],
    [{ scale: 2, deploy: { replicas: 3 } }, "is 2, but deploy.replicas is 3"],
  ])("%j is refused", (web, message) => {
    expect(() => read({ services: { web } })).toThrow(message);
  });
});
