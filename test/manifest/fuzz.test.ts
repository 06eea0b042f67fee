import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../../src/core";
import { StatusError } from "../../src/core/errors";
import { parseMilli } from "../../src/core/quantity";
import { canonicalAddress } from "../../src/manifest/fields";
import { fuzzing, garbled } from "../support/mutate";

const from = (...pieces) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 10 }).map((parts) => parts.join(""));

/** Input is judged or refused; nothing else is thrown, and no claim is outside the ports. */
function expectReadOrRefused(text, variables) {
  try {
    for (const { hostPort, count, dynamic } of check(text, { variables }).results.flatMap(
      ({ ports }) => ports,
    ))
      expect([hostPort >= (dynamic ? 0 : 1), count >= 1, hostPort + count <= 65_536]).toEqual([
        true,
        true,
        true,
      ]);
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
  }
}

test("a quantity is none, or what floating point makes of it", () => {
  const units = { "": 1, m: 1e-3, k: 1e3, M: 1e6, Ki: 1024, Mi: 2 ** 20 };
  fc.assert(
    fc.property(from(..."0019.-+eE ", "m", "k", "M", "Ki", "Mi", "999"), (text) => {
      const milli = parseMilli(text);
      const [, number, unit] =
        /^([+-]?[\d.]*\d[\d.]*(?:[eE][+-]?\d+)?)(m|k|M|Ki|Mi|)$/.exec(text.trim()) ?? [];
      if (milli === undefined || number === undefined) return;
      const expected = Number(number) * units[unit] * 1000;
      if (Math.abs(expected) < 2 ** 63)
        expect(Math.abs(Number(milli) - expected)).toBeLessThanOrEqual(
          1 + Math.abs(expected) * 1e-9,
        );
    }),
    fuzzing(5000),
  );
});

test("an address is none, or has one spelling that reads as itself", () => {
  const odd = from(
    "::",
    ":",
    ".",
    "0",
    "1",
    "00",
    "255",
    "256",
    "ffff",
    "FFFF",
    "1.2.3.4",
    "[",
    "]",
    "%eth0",
    " ",
  );
  fc.assert(
    fc.property(fc.oneof(odd, fc.ipV6(), fc.ipV4Extended()), (text) => {
      const address = canonicalAddress(text);
      if (address !== undefined)
        expect([canonicalAddress(address), canonicalAddress(text.toUpperCase())]).toEqual([
          address,
          address,
        ]);
    }),
    fuzzing(5000),
  );
});

test("Compose ports and variables are read or refused", () => {
  const port = from(
    ..."::-/[]$}",
    "80",
    "8000-8002",
    "0",
    "65535",
    "65536",
    "udp",
    "127.0.0.1",
    "::1",
    "${A",
    "${B:-",
    ":?",
    ":+",
    "$$",
    "$A",
  );
  fc.assert(
    fc.property(port, port, (written, A) => {
      expectReadOrRefused(
        JSON.stringify({
          services: { a: { image: "a", ports: [written, { target: 80, published: written }] } },
        }),
        { A },
      );
    }),
    fuzzing(3000),
  );
});

test.each([
  "kind: Deployment\nmetadata: {name: a}\nspec:\n  replicas: 2\n  template:\n    spec:\n      containers:\n      - &c {name: a, image: a, ports: [{containerPort: 80, hostPort: 80}]}\n",
  "version: v1beta2\nid: a\ncontainers:\n- name: a\n  image: a\n  cpu: 100\n  env: [{key: A, value: b}]\n  ports: [{containerPort: 80, hostPort: 80}]\n",
  'x-a: &a {image: a}\nservices:\n  a:\n    <<: *a\n    ports: ["80-81:80-81"]\n    deploy: {replicas: 2}\n',
])("garbled YAML is read or refused (%#)", (text) => {
  const pieces = [
    ..."\n\t:-[]{}&*!|>\"'#%@\0",
    "---\n",
    "<<: ",
    "*c",
    "!!binary ",
    "!reset ",
    "? ",
    "~",
    "1e9",
    "\uFEFF",
  ];
  fc.assert(
    fc.property(garbled(text, pieces), (each) => expectReadOrRefused(each)),
    fuzzing(1000),
  );
});
