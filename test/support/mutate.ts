import fc from "fast-check";

const ODD_VALUES = [
  ...[
    null,
    true,
    false,
    0,
    -1,
    1.5,
    80,
    65_535,
    65_536,
    2 ** 53,
    1e308,
    "",
    " ",
    "80",
    "0-0",
    "1e999",
    "a".repeat(5000),
  ],
  ...[
    "__proto__",
    "constructor",
    "\u0000",
    "\ud800",
    "é💥",
    "' OR 1=1 --",
    "${",
    "::",
    "Failed",
    "Succeeded",
    "kubernetes",
  ],
  ...[
    "0000-01-01T00:00:00Z",
    "9999-12-31T23:59:59Z",
    [],
    {},
    [null],
    [[]],
    { "": {} },
    JSON.parse('{"__proto__": {"a": 1}}'),
  ],
];

function pathsOf(value, path = []) {
  const children = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return [path, ...children.flatMap(([key, child]) => pathsOf(child, [...path, key]))];
}

function edit(value, [key, ...rest], change) {
  if (key === undefined) return change(value);
  if (typeof value !== "object" || value === null) return value;
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: edit(value[key], rest, change),
  });
}

/** `sample` with a few of its parts replaced, dropped or doubled. */
export function mutated(sample) {
  const change = fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom(...ODD_VALUES).map((odd) => () => odd) },
    { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 2 }).map((odd) => () => odd) },
    {
      weight: 2,
      arbitrary: fc.constantFrom(
        () => undefined,
        (old) => (Array.isArray(old) ? [...old, ...old] : [old]),
      ),
    },
  );
  const edits = fc.array(fc.tuple(fc.constantFrom(...pathsOf(sample)), change), {
    minLength: 1,
    maxLength: 2,
  });
  return edits.map((all) => all.reduce((value, [path, how]) => edit(value, path, how), sample));
}

/** `text` with a stretch cut out, and some of `pieces` put in its place. */
export function garbled(text, pieces) {
  return fc
    .tuple(fc.nat(text.length), fc.nat(6), fc.array(fc.constantFrom(...pieces), { maxLength: 3 }))
    .map(([at, length, put]) => text.slice(0, at) + put.join("") + text.slice(at + length));
}

export function fuzzing(numRuns) {
  return { seed: 20261225, numRuns };
}
