import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";
import {
  atMost,
  CLI,
  claim,
  costRatio,
  diskOf,
  interleaved,
  list,
  load,
  memoryOfService,
  pod,
  TOKEN,
  timed,
  times,
  withService,
} from "./harness.js";
import { withWorkerd } from "./workerd.js";

export function fleet() {
  return withService((small) =>
    withService(async (large) => {
      const pods = JSON.stringify(list(times(110, (i) => pod(`p${i}`, 1000 + 7 * i))));
      const fill = ({ call }, nodes) =>
        load(nodes, 4, (i) => call("POST", `/v1/nodes/n${i}/pods`, pods));
      await fill(small, 100);
      await fill(large, 1000);
      const placing =
        ({ call }) =>
        (round) =>
          timed(() => call("POST", "/v1/placements", claim(`c${round}`, { name: "game" })));
      const costs = await interleaved(400, [placing(small), placing(large)]);
      const looks = [];
      // Further apart than the service remembers a look at the ledgers' files.
      for (; looks.length < 5; await pause(1500))
        looks.push(await timed(() => large.call("GET", "/v1/problems")));
      return [
        atMost(
          "peak memory of serve with 1,000 nodes of 110 pods, in MB",
          memoryOfService(large.pid, "VmHWM"),
          700,
          "all written within seconds",
        ),
        costRatio("a placement on 1,000 nodes against 100", costs, 3),
        atMost("the problems of 1,000 nodes, in ms", Math.max(...looks), 1000, "the slowest of 5"),
      ];
    }),
  );
}

const HEAPS_MB = [32, 48, 64, 96, 128];
const filling = (make) => {
  const parts = [];
  for (let size = 0; size < 4 * 2 ** 20 - 2000; size += parts.at(-1).length)
    parts.push(make(parts.length));
  return parts.join("");
};
const big = (i) =>
  pod(`p${i}`, 1 + i, {
    containers: [
      {
        name: "a",
        image: "a",
        ports: [{ containerPort: 80, hostPort: 1 + i }],
        args: times(125, (n) => `a${n}`),
      },
    ],
  });

const yamlPod = (i) =>
  `- kind: Pod\n  metadata:\n    name: p${i}\n  spec:\n    containers:\n    - name: a\n      image: a\n      ports:\n      - containerPort: 80\n        hostPort: ${1 + i}\n      env:\n${times(21, (n) => `      - name: V${n}\n        value: "${n}"\n`).join("")}`;

const HEAVY_WORK = {
  "a node at the pod limit": async (call) => {
    for (let batch = 0; batch < 4; batch++)
      await call(
        "POST",
        "/v1/nodes/n/pods",
        list(times(5000, (i) => pod(`p${batch}-${i}`, 1 + batch * 5000 + i))),
      );
    await pause(2500);
    for (const path of ["pods", "ports", "manifest"]) await call("GET", `/v1/nodes/n/${path}`);
  },
  "a request of pods at the body limit": (call) =>
    call(
      "POST",
      "/v1/nodes/n/pods",
      filling((i) => `---\n${JSON.stringify(big(i))}\n`),
    ),
  "one YAML list of pods at the body limit": (call) =>
    call("POST", "/v1/nodes/n/pods", `kind: List\nitems:\n${filling(yamlPod)}`),
  "a request of tiny YAML values at the body limit": (call) =>
    call(
      "POST",
      "/v1/check",
      `kind: Pod\nspec:\n containers:\n${filling(() => " - {}\n")}`,
      [413, 422],
    ),
  "the most YAML values that are read": (call) =>
    call(
      "POST",
      "/v1/check",
      `kind: Pod\nspec:\n containers:\n${" - a: b\n".repeat(262_000)}`,
      [422],
    ),
  "the most JSON values that are read": (call) =>
    call(
      "POST",
      "/v1/check",
      `{"kind":"Pod","spec":{"containers":[${"{},".repeat(699_000)}{}]}}`,
      [422],
    ),
  "a request of tiny JSON values at the body limit": (call) =>
    call(
      "POST",
      "/v1/check",
      `{"kind":"Pod","spec":{"containers":[${filling(() => "{},")}{}]}}`,
      [413, 422],
    ),
};

/** The smallest V8 heap in which each piece of work gets done. */
export async function isolate() {
  const results = [];
  for (const [what, work] of Object.entries(HEAVY_WORK)) {
    let needed = Number.POSITIVE_INFINITY;
    for (const size of HEAPS_MB) {
      const v8Flags = [`--max-old-space-size=${size}`, "--max-semi-space-size=1"];
      if (
        !(await withWorkerd({ v8Flags }, ({ call }) => work(call)).then(
          () => true,
          (error) => (/^E[A-Z]+$/.test(error.code) ? false : Promise.reject(error)),
        ))
      )
        continue;
      needed = size;
      break;
    }
    results.push(
      atMost(
        `the heap for ${what}, in MB`,
        needed,
        96,
        `the smallest of ${HEAPS_MB.join(", ")} that does`,
      ),
    );
  }
  return results;
}

const CHURN_MINUTES = 10;

export function churn() {
  return withService(async ({ call, pid, data }) => {
    const nodes = times(4, (i) => `/v1/nodes/n${i}/pods`);
    for (const path of nodes) {
      await call("POST", path, pod("holder", 80));
      for (let batch = 0; batch < 3; batch++)
        await call("POST", path, list(times(4000, (i) => pod(`old-${batch}-${i}`, 80))), [409]);
    }
    const samples = [];
    let count = 0;
    for (let minute = 0; minute < CHURN_MINUTES; minute++) {
      for (const end = Date.now() + 60_000; Date.now() < end; ) {
        await load(40, 4, async (i) => {
          const [path, name] = [nodes[i % nodes.length], `p${count++}`];
          await call(
            "POST",
            path,
            list([pod(name, 1000 + (count % 60_000)), pod(`refused-${name}`, 80)]),
            [409],
          );
          await call("DELETE", `${path}/default/${name}`);
        });
      }
      samples.push({ memory: memoryOfService(pid), disk: diskOf(data) });
    }
    return ["memory", "disk"].map((what) => {
      const sizes = samples.map((sample) => sample[what]);
      const [earlier, later] = [sizes.slice(2, 6), sizes.slice(6)].map((part) => Math.max(...part));
      return atMost(
        `${what} in the last 4 minutes of churn against the 4 before`,
        later / earlier,
        1.1,
        `${count} lives; MB each minute: ${sizes.map(Math.round).join(" ")}`,
      );
    });
  });
}

/** Two installations of 20 nodes, of which one has had 3,000 more, each with a token. */
export function deleted() {
  const [live, gone] = [20, 3000];
  const fill = ({ call }) =>
    load(live, 4, (i) =>
      call("POST", `/v1/nodes/n${i}/pods`, list(times(10, (j) => pod(`p${j}`, 1 + j)))),
    );
  const exporting = ({ url, data }) => {
    const env = { PORTLEDGER_URL: url, PORTLEDGER_TOKEN: TOKEN };
    const args = [CLI, "export", join(data, "backup")];
    return () => timed(() => promisify(execFile)(process.execPath, args, { env }));
  };
  return withService((clean) =>
    withService(async (used) => {
      await Promise.all([clean, used].map(fill));
      await load(gone, 8, async (i) => {
        await used.call("POST", `/v1/nodes/d${i}/pods`, pod("p", 80));
        await used.tokenFor("node", `d${i}`);
        await used.call("DELETE", `/v1/nodes/d${i}?force=true`);
      });
      // Until the runtime has closed their files.
      await pause(20_000);
      const more = diskOf(used.data) - diskOf(clean.data);
      return [
        costRatio(
          "export after 3,000 nodes were deleted",
          await interleaved(10, [clean, used].map(exporting)),
          1.2,
        ),
        {
          what: "what each leaves on disk, in KB",
          value: (1000 * more) / gone,
          detail: `${more.toFixed(0)} MB`,
        },
      ];
    }),
  );
}
