// BullMQ: results, delays, retries, priorities, flows and schedules.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { Cluster } from "ioredis";
import { address, range, until } from "./support.js";

/** With CLUSTER set, the port is a node's. The braces put all of BullMQ's keys in one slot. */
function connect() {
  if (!process.env.CLUSTER) return { connection: address };
  const connection = new Cluster([address]);
  after(() => connection.disconnect());
  return { connection, prefix: "{bull}" };
}
const access = connect();

/** Makes one of BullMQ's objects for the queue named after the test, and closes it afterwards. */
function open(t, Class, ...parameters) {
  const name = t.name.replaceAll(" ", "-");
  const options = { ...access, ...parameters.pop() };
  const object = new Class(name, ...parameters, options);
  t.after(() => object.close());
  return object;
}

const completed = (queue, count) =>
  until(`${count} jobs`, async () => (await queue.getCompletedCount()) >= count);

test("rival workers run each job once", async (t) => {
  const [queue, seen] = [open(t, Queue), []];
  for (const _ of range(3)) open(t, Worker, async (job) => seen.push(job.data), { concurrency: 5 });
  await queue.addBulk(range(300).map((index) => ({ name: "count", data: { index } })));
  await completed(queue, 300);
  assert.deepEqual(
    seen.map(({ index }) => index).toSorted((a, b) => a - b),
    range(300),
  );
  assert.equal(await queue.getJobCountByTypes("waiting", "active", "failed"), 0);
});

test("a result comes back as an event", async (t) => {
  const [queue, events] = [open(t, Queue), open(t, QueueEvents, { lastEventId: "0" })];
  const job = await queue.add("double", { number: 21 });
  const result = job.waitUntilFinished(events);
  open(t, Worker, async ({ data }) => ({ doubled: data.number * 2 }), {});
  assert.deepEqual(await result, { doubled: 42 });
});

test("a delayed job is not run early", async (t) => {
  const queue = open(t, Queue);
  const job = await queue.add("later", {}, { delay: 400 });
  assert.equal(await job.getState(), "delayed");
  open(t, Worker, async () => Date.now(), {});
  await completed(queue, 1);
  assert.ok((await queue.getJob(job.id)).returnvalue >= job.timestamp + 400);
});

test("a job is retried until its attempts run out", async (t) => {
  const queue = open(t, Queue);
  const succeedThirdTime = async (job) => assert.ok(job.attemptsMade >= 2, "not yet");
  open(t, Worker, succeedThirdTime, {});
  const backoff = { type: "exponential", delay: 20 };
  await queue.add("patient", {}, { attempts: 3, backoff });
  await queue.add("hasty", {}, { attempts: 2, backoff });
  await completed(queue, 1);
  await until("the failure", () => queue.getFailedCount());
  const [[patient], [hasty]] = [await queue.getCompleted(), await queue.getFailed()];
  assert.deepEqual([patient.name, patient.attemptsMade], ["patient", 3]);
  assert.deepEqual([hasty.name, hasty.attemptsMade, hasty.failedReason], ["hasty", 2, "not yet"]);
});

test("jobs run by priority", async (t) => {
  const [queue, order] = [open(t, Queue), []];
  for (const [name, priority] of Object.entries({ d: 2_000_000, b: 5, a: 1, c: 5 })) {
    await queue.add(name, {}, { priority });
  }
  open(t, Worker, async (job) => order.push(job.name), {});
  await completed(queue, 4);
  assert.deepEqual(order, ["a", "b", "c", "d"]);
});

test("a parent gets the results of its children", async (t) => {
  const [queue, flows] = [open(t, Queue), new FlowProducer(access)];
  t.after(() => flows.close());
  const node = (own, ...children) => ({
    name: "sum",
    queueName: queue.name,
    data: { own },
    children,
  });
  const { job } = await flows.add(node(1, node(10, node(100), node(1000)), node(10_000)));
  assert.equal(await job.getState(), "waiting-children");
  const sum = async (job) =>
    Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.own);
  open(t, Worker, sum, { concurrency: 3 });
  await completed(queue, 5);
  assert.equal((await queue.getJob(job.id)).returnvalue, 11_111);
});

test("a schedule repeats and can be obliterated", async (t) => {
  const queue = open(t, Queue);
  await queue.upsertJobScheduler("tick", { every: 100 });
  const worker = open(t, Worker, async () => {}, {});
  await completed(queue, 3);
  await worker.close();
  await queue.obliterate();
  assert.deepEqual(await queue.getJobSchedulers(), []);
  assert.equal(await queue.getCompletedCount(), 0);
});
