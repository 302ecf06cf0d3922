import { expect, test } from "vitest";
import { GroupCommit } from "./group-commit.ts";

test("writes that come during a sync share the next, and a failure reaches only those that it concerns", async () => {
  const [sent, syncs] = [[], []];
  const group = new GroupCommit(() => {
    sent.push("sync");
    return new Promise((resolve, reject) => syncs.push({ resolve, reject }));
  });
  const add = (name) =>
    group
      .add(async () => {
        sent.push(name);
        if (name === "bad") throw new Error("refused");
        return name;
      })
      .catch(({ message }) => message);

  const first = add("first");
  await expect.poll(() => syncs).toHaveLength(1);
  const later = [add("bad"), add("third")];
  syncs[0].reject(new Error("not on disk"));
  expect(await first).toBe("not on disk");
  await expect.poll(() => syncs).toHaveLength(2);
  syncs[1].resolve();
  expect(await Promise.all(later)).toEqual(["refused", "third"]);
  expect(sent).toEqual(["first", "sync", "bad", "third", "sync"]);
});
