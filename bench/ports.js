import { claim, costRatio, interleaved, list, timed, times, withService } from "./harness.js";

export const ports = () =>
  withService(async ({ call }) => {
    const post = (node, body, query = "", expected = undefined) =>
      call("POST", `/v1/nodes/${node}/pods${query}`, body, expected);
    const release = (node, name) => call("DELETE", `/v1/nodes/${node}/pods/default/${name}`);
    const claimAndRelease = (node, request) => async () => {
      const cost = await timed(() => post(node, claim("c", { name: "x", ...request })));
      await release(node, "c");
      return cost;
    };

    // The free ports are scattered, one in every hundred.
    const held = times(10_000, (i) => i)
      .filter((i) => i % 100 !== 99)
      .map((i) => claim(`h${i}`, { name: "x", hostPort: 20_000 + i }));
    for (const half of [held.slice(0, 5000), held.slice(5000)]) await post("full", list(half));
    const picks = await interleaved(1000, [
      claimAndRelease("empty", {}),
      claimAndRelease("full", {}),
    ]);

    const widths = await interleaved(
      1000,
      [1, 16_384].map((count) => claimAndRelease(`w${count}`, { hostPort: 49_152, count })),
    );

    const handOver = async (waiters) => {
      const join = (from, count) =>
        post(
          `q${waiters}`,
          list(times(count, (i) => claim(`w${from + i}`, { name: "x", hostPort: 80 }))),
          "?onReject=wait",
          [202],
        );
      await join(0, waiters);
      return async (round) => {
        await join(waiters + round, 1);
        return timed(() => release(`q${waiters}`, `w${round}`));
      };
    };
    const queues = await interleaved(500, [await handOver(2), await handOver(5000)]);
    return [
      costRatio("a claim of 16,384 ports against one port", widths, 1.25),
      costRatio("a pick from a 99% full pool of 10,000 against an empty one", picks, 2),
      costRatio("a release with 5,000 waiters for the port against 2", queues, 2),
    ];
  });
