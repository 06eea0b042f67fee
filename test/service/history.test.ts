import { expect, test } from "vitest";
import { api } from "../support/api";
import { keptFleet } from "../support/kept";

async function withVersions(...images) {
  const fleet = await keptFleet(1);
  for (const image of images) {
    await fleet.put({ image });
    await fleet.pass(8);
  }
  return {
    ...fleet,
    history: async () =>
      (await api("GET", `${fleet.path}/revisions`)).body.items
        .map(({ revision, images, served }) => `${revision}:${images}${served ? "" : "?"}`)
        .join(" "),
    async undo(query = "") {
      const { body } = await api("POST", `${fleet.path}/undo?${query}`);
      await fleet.pass(8);
      return body.message ?? fleet.wanted();
    },
  };
}

test("a plain undo passes over the versions that never served", async () => {
  const { put, pass, history, undo } = await withVersions("v1", "v2", "bad");
  await put({ image: "bad", pod: { hostname: "again" } });
  await pass(8);
  expect(await history()).toBe("4:bad? 3:bad? 2:v2 1:v1");
  expect(await undo()).toBe("0:v2");
  expect(await history()).toBe("5:v2 4:bad? 3:bad? 1:v1");
  expect([await undo(), await undo()]).toEqual(["0:v1", "0:v2"]);
});

test("it does not go back to a version that failed, unless that is named", async () => {
  const { undo } = await withVersions("v1", "bad");
  expect(await undo()).toBe("0:v1");
  expect(await undo()).toContain("no earlier version of workload");
  expect(await undo("toRevision=1")).toContain("has no revision 1; it has 3, 2");
  expect(await undo("toRevision=2")).toBe("0:bad 0:v1");
});

test("the history is as long as asked, and keeps the last version that served", async () => {
  const { put, history } = await withVersions("v1");
  for (const image of ["a", "b", "c", "d"]) await put({ image, revisionHistoryLimit: 2 });
  expect(await history()).toBe("5:d? 4:c? 3:b? 1:v1");
});
