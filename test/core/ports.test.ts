// The port index and the allocator against models that try every port.
import fc from "fast-check";
import { expect, test } from "vitest";
import { pickPorts } from "../../src/core/ports/pick";
import { PortIndex } from "../../src/core/ports/port-index";
import { longestRested, noteReleases } from "../../src/core/ports/releases";
import { canonicalAddress } from "../../src/manifest/fields";
import { times } from "../support/pods";

const SEEDED = { seed: 20261225, numRuns: 400 };

/** Spellings, each with the interfaces that it listens on. */
const INTERFACES = {
  "": "abc",
  "0.0.0.0": "abc",
  "::": "abc",
  "0:0::0": "abc",
  "10.0.0.1": "a",
  "::ffff:10.0.0.1": "a",
  "::FFFF:a00:1": "a",
  "10.0.0.2": "b",
  "2001:db8::1": "c",
  "[2001:0DB8:0:0:0:0:0:1]": "c",
};

const claims = (ports, widest) =>
  fc
    .record({
      protocol: fc.constantFrom("TCP", "UDP"),
      spelling: fc.constantFrom(...Object.keys(INTERFACES)),
      hostPort: fc.integer({ min: 1, max: ports }),
      count: fc.integer({ min: 1, max: widest }),
    })
    .map((claim) => ({ ...claim, hostIP: canonicalAddress(claim.spelling) }));

const sockets = ({ protocol, protocols = [protocol], spelling, hostPort, count }) =>
  protocols.flatMap((each) =>
    [...INTERFACES[spelling]].flatMap((face) =>
      times(count, (i) => `${each} ${face} ${hostPort + i}`),
    ),
  );

const indexOf = (held) =>
  held.reduce((index, claim, i) => index.with(i, [claim], i), new PortIndex());

test("claims conflict exactly when they share a socket, whatever was added and removed", () => {
  const history = fc.array(fc.tuple(claims(60, 12), fc.boolean()), { maxLength: 80, size: "max" });
  fc.assert(
    fc.property(history, claims(60, 12), (entries, asked) => {
      const full = indexOf(entries.map(([claim]) => claim));
      const thinned = entries.reduce(
        (index, [claim, stays], i) => (stays ? index : index.without(i, [claim], i)),
        full,
      );
      const wanted = new Set(sockets(asked));
      const clashing = entries.flatMap(([claim], i) =>
        sockets(claim).some((socket) => wanted.has(socket)) ? [i] : [],
      );
      const owners = (index) =>
        index
          .conflicting(asked)
          .map(({ owner }) => owner)
          .sort((a, b) => a - b);
      expect(owners(thinned)).toEqual(clashing.filter((i) => entries[i][1]));
      expect(owners(full)).toEqual(clashing);
    }),
    SEEDED,
  );
});

test("picks overlap nothing, and fail only when no packing exists", () => {
  const pick = fc.record({
    protocols: fc.subarray(["TCP", "UDP"], { minLength: 1 }),
    spelling: fc.constantFrom("", "10.0.0.1", "10.0.0.2"),
    count: fc.integer({ min: 1, max: 4 }),
    range: fc.record({
      first: fc.integer({ min: 1, max: 6 }),
      last: fc.integer({ min: 7, max: 16 }),
    }),
  });
  const packs = ([next, ...rest], taken) =>
    !next ||
    times(16, (i) => next.range.first + i).some((hostPort) => {
      const needed = sockets({ ...next, hostPort });
      const fits =
        hostPort + next.count - 1 <= next.range.last && !needed.some((socket) => taken.has(socket));
      return fits && packs(rest, new Set([...taken, ...needed]));
    });
  const seen = { granted: 0, refused: 0 };
  fc.assert(
    fc.property(
      fc.array(claims(16, 2), { maxLength: 6 }),
      fc.array(pick, { minLength: 1, maxLength: 4 }),
      fc.integer({ min: 1, max: 16 }),
      (held, written, released) => {
        const picks = written.map((each, i) => ({
          ...each,
          name: `${i}`,
          hostIP: canonicalAddress(each.spelling),
        }));
        const taken = new Set(held.flatMap(sockets));
        const picked = pickPorts(
          picks,
          [],
          {
            held: indexOf(held),
            asked: indexOf([]),
            releases: [[released, released, 1]],
            floors: new Map(),
          },
          1024,
        );
        expect(Array.isArray(picked)).toBe(packs(picks, taken));
        seen[Array.isArray(picked) ? "granted" : "refused"]++;
        for (const { name, range, ...each } of Array.isArray(picked) ? picks : []) {
          const own = picked.filter((claim) => claim.name === name);
          const { hostPort } = own[0];
          expect(own).toMatchObject(
            each.protocols.map((protocol) => ({ protocol, hostPort, count: each.count })),
          );
          expect(hostPort >= range.first && hostPort + each.count - 1 <= range.last).toBe(true);
          for (const socket of sockets({ ...each, hostPort })) {
            expect(taken.has(socket)).toBe(false);
            taken.add(socket);
          }
        }
      },
    ),
    { ...SEEDED, numRuns: 1500 },
  );
  expect(Math.min(seen.granted, seen.refused)).toBeGreaterThan(200);
});

test("a pick takes the lowest block whose latest release is the oldest", () => {
  fc.assert(
    fc.property(
      fc.array(claims(20, 6), { maxLength: 20, size: "max" }),
      fc.integer({ min: 1, max: 5 }),
      (freed, count) => {
        const releasedAt = times(30, () => 0);
        let releases = [];
        for (const [i, { hostPort, count: width }] of freed.entries()) {
          releasedAt.fill(i + 1, hostPort, hostPort + width);
          releases = noteReleases(releases, [[hostPort, hostPort + width - 1, i + 1]]);
        }
        const latest = times(21 - count, (i) =>
          Math.max(...releasedAt.slice(i + 1, i + 1 + count)),
        );
        expect(longestRested([{ first: 1, last: 20 }], count, releases)).toBe(
          latest.indexOf(Math.min(...latest)) + 1,
        );
      },
    ),
    SEEDED,
  );
});

test("a search looks at no claim on another address", () => {
  const claim = (i) => ({
    protocol: "TCP",
    hostIP: `10.0.${i >> 8}.${i & 255}`,
    hostPort: 80,
    count: 1,
  });
  const looked = [];
  indexOf(times(2000, claim)).conflicting(claim(1234), 10, (owner) => looked.push(owner) > 0);
  expect(looked).toEqual([1234]);
});
