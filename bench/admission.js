import { setTimeout as pause } from "node:timers/promises";
import { withApiServer } from "./api-server.js";
import {
  atLeast,
  caller,
  costRatio,
  interleaved,
  list,
  load,
  pod,
  quantile,
  timed,
  times,
  withService,
} from "./harness.js";
import { withFloor } from "./workerd.js";

const NODES = 100;
const CONNECTIONS = 16;
const ROUNDS = 6;
/** Longer than a ledger waits to send its summary, so that each round pays for its share of that. */
const ROUND_SECONDS = 6;

let serial = 0;
const nextPod = (spec) => pod(`p${++serial}`, 1 + (serial % 65_521), spec);
const admit = ({ call }, node, body) => call("POST", `/v1/nodes/${node}/pods`, body);

export function throughput() {
  return withService((service) =>
    withFloor((floor) =>
      withApiServer(async (apiServer) => {
        const scheduler = { call: caller(service.url, await service.tokenFor("scheduler")) };
        const sides = {
          single: (i) => admit(scheduler, `n${i % NODES}`, nextPod()),
          floor: (i) => admit(floor, `n${i % NODES}`, nextPod()),
          batch: (i) =>
            admit(scheduler, `b${serial >> 15}-${i % NODES}`, list(times(100, () => nextPod()))),
          ...(apiServer && {
            kube: (i) =>
              apiServer.call(
                "POST",
                "/api/v1/namespaces/default/pods",
                nextPod({ nodeName: `n${i % NODES}` }),
              ),
          }),
        };
        const runs = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
        for (let round = 0; round < ROUNDS; round++) {
          for (const [name, request] of Object.entries(sides)) {
            const count =
              name === "batch"
                ? 200
                : Math.round((runs[name].at(-1)?.perSecond ?? 200) * ROUND_SECONDS);
            // Objects that have gone to sleep meanwhile are woken first.
            if (name === "single" || name === "floor") await load(NODES, CONNECTIONS, request);
            runs[name].push(await load(count, CONNECTIONS, request));
            await pause(2500);
          }
        }
        const rate = (name) =>
          quantile(
            runs[name].slice(1).map(({ perSecond }) => perSecond),
            0.5,
          );
        const p99 = (name) =>
          quantile(
            runs[name].slice(1).flatMap(({ latencies }) => latencies),
            0.99,
          );
        const against = (what, own, other, target) => {
          const [value, detail] = [
            own / rate(other),
            `${own.toFixed(0)}/s against ${rate(other).toFixed(0)}/s`,
          ];
          return target ? atLeast(what, value, target, detail) : { what, value, detail };
        };
        const results = [
          against("single admissions against the floor", rate("single"), "floor", 0.55),
        ];
        if (!apiServer)
          console.log("kube-apiserver is not installed, so there is no comparison with it");
        else
          results.push(
            against("single admissions against kube-apiserver", rate("single"), "kube"),
            costRatio("their p99 against kube-apiserver's", [p99("kube"), p99("single")], 1),
            against("pods in batches of 100 against kube-apiserver", rate("batch") * 100, "kube"),
          );
        return results;
      }),
    ),
  );
}

export function crowded() {
  return withService(async (service) => {
    for (let batch = 0; batch < 2; batch++)
      await admit(service, "full", list(times(5000, () => nextPod())));
    const cost = (node) => async () => {
      const pods = times(150, () => nextPod());
      const ms = await timed(async () => {
        for (const each of pods) await admit(service, node, each);
      });
      for (const { metadata } of pods)
        await service.call("DELETE", `/v1/nodes/${node}/pods/default/${metadata.name}`);
      return ms / pods.length;
    };
    return [
      costRatio(
        "an admission to 10,000 pods against an empty node",
        await interleaved(20, [cost("empty"), cost("full")]),
        1.25,
      ),
    ];
  });
}

/** Idle objects are evicted within 15 seconds. */
export function waking() {
  return withService((service) =>
    withFloor(async (floor) => {
      const nodes = times(60, (i) => `n${i}`);
      for (const node of nodes) {
        const pods = times(110, () => nextPod());
        await admit(service, node, list(pods));
        for (const each of pods) await admit(floor, node, each);
      }
      const samples = [[], []];
      for (let round = 0; round < 3; round++) {
        await pause(20_000);
        for (const node of nodes)
          for (const [index, side] of [floor, service].entries())
            samples[index].push(await timed(() => admit(side, node, nextPod())));
      }
      return [
        costRatio(
          "waking a node of 110 pods against the floor's waking",
          samples.map((each) => quantile(each, 0.5)),
          2,
        ),
      ];
    }),
  );
}
