import { expect, onTestFinished, test } from "vitest";
import { isLocal, readdress } from "../../src/local/compose/addresses";
import { CommandLine } from "../../src/local/compose/command-line";
import { withPortFlag } from "../../src/local/run/port-flag";
import { folder } from "../support/processes";

const MOVES = { 5432: 20001, 80: 20002 };

test.each([
  ["postgres://u:pw@localhost:5432/db", "postgres://u:pw@localhost:20001/db"],
  ["postgresql+psycopg://u@127.0.0.1/db", "postgresql+psycopg://u@127.0.0.1:20001/db"],
  ["http://app.localhost,http://[::1]:80/x", "http://app.localhost:20002,http://[::1]:20002/x"],
  ["host=localhost port=5432 dbname=x", "host=localhost port=20001 dbname=x"],
  ["Host=localhost;Port=5432", "Host=localhost;Port=20001"],
  ["postgres://db:5432/db"],
  ["postgres://localhost:54321/db"],
  ["postgres://notlocalhost:5432/db"],
  ["postgres://localhost:5432@remote/db"],
  ["http://localhost.example.com:80"],
  ["5432"],
])("the value %s", (value, corrected) => {
  expect(readdress(new Map([["V", value]]), isLocal, MOVES).get("V")).toBe(corrected);
});

test("a port goes with the host of its name", () => {
  const values = { PGHOST: "localhost", PGPORT: "5432", DB_HOST: "db", DB_PORT: "5432" };
  expect([...readdress(new Map(Object.entries(values)), isLocal, MOVES)]).toEqual([
    ["PGPORT", "20001"],
  ]);
});

test.each([
  ["create --remap web", { remap: true, rest: ["web"], services: ["web"] }],
  ["scale web=2 db=1", { services: ["web", "db"], rest: ["web=2", "db=1"] }],
  [
    "run -dp 80:80 --publish=81:81 web ls -p --remap",
    { publishes: ["80:80", "81:81"], remap: false, rest: ["-d", "web", "ls", "-p", "--remap"] },
  ],
  [
    "exec -T web tool --remap --help",
    { remap: false, rest: ["-T", "web", "tool", "--remap", "--help"] },
  ],
])("compose %s", (line, read) => {
  expect(new CommandLine(line.split(" "))).toMatchObject(read);
});

test.each([
  ["npm run dev", " -- --port 7 --strictPort"],
  ["pnpm dev", " --port 7 --strictPort"],
  ["npx vite --host", " --port 7 --strictPort"],
  ["npm run both", " -- --port 7"],
  ["npm run dev -- --port 1", ""],
  ["npm run build", ""],
  ["npm run next", ""],
  ["vitest", ""],
])("%s is told its port by%s", (line, flags) => {
  const before = process.cwd();
  onTestFinished(() => process.chdir(before));
  const scripts = {
    dev: "vite",
    build: "vite build",
    next: "next dev",
    both: "tsc && A=1 astro dev",
  };
  process.chdir(folder({ "package.json": { scripts } }));
  expect(withPortFlag(line.split(" "), 7).join(" ")).toBe(line + flags);
});
