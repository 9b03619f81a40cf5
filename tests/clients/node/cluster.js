// ioredis's Cluster. The port is that of one node of three primaries with replicas.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Cluster } from "ioredis";
import { address, range, until } from "./support.js";

async function connect(t, options) {
  const cluster = new Cluster([address], options);
  t.after(() => cluster.disconnect());
  await once(cluster, "ready");
  return cluster;
}

test("commands find their nodes", async (t) => {
  const cluster = await connect(t, { enableAutoPipelining: true });
  await Promise.all(range(200).map((index) => cluster.set(`spread:${index}`, index)));
  const values = await Promise.all(range(200).map((index) => cluster.get(`spread:${index}`)));
  assert.deepEqual(values.map(Number), range(200));
  const found = await Promise.all(cluster.nodes("master").map((node) => node.keys("spread:*")));
  assert.deepEqual([found.length, found.flat().length], [3, 200]);
  await assert.rejects(cluster.nodes("master")[0].mget("a", "b"), /CROSSSLOT/);
});

test("a transaction and a script keep to one slot", async (t) => {
  const cluster = await connect(t);
  const replies = await cluster.multi().set("{user}a", 1).incr("{user}a").exec();
  assert.deepEqual(replies.at(-1), [null, 2]);
  cluster.defineCommand("bump", { numberOfKeys: 1, lua: "return redis.call('INCR', KEYS[1])" });
  assert.equal(await cluster.bump("{user}a"), 3);
});

test("replicas answer reads", async (t) => {
  const cluster = await connect(t, { scaleReads: "slave" });
  await cluster.set("mirrored", "yes");
  await until("the replica", async () => (await cluster.get("mirrored")) === "yes");
  assert.equal(cluster.nodes("slave").length, 3);
});

test("channels and shard channels are heard", async (t) => {
  const [listener, publisher] = [await connect(t, { shardedSubscribers: true }), await connect(t)];
  await listener.subscribe("news");
  await listener.ssubscribe("local");
  const heard = Promise.all([once(listener, "message"), once(listener, "smessage")]);
  await publisher.publish("news", "one");
  await publisher.spublish("local", "two");
  assert.deepEqual(
    (await heard).flatMap((words) => words.slice(0, 2)),
    ["news", "one", "local", "two"],
  );
});
