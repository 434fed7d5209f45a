import assert from "node:assert/strict";
import { test } from "node:test";
import { duration, size } from "../common/format.ts";
import { History } from "../common/history.ts";
import { spansOf } from "../common/timeline.ts";

const at = (seconds) => new Date(seconds * 1000).toISOString();
const update = (id, sets, outcome) => ({
  id,
  startedAt: at(0),
  nodes: [{ node: "m" }],
  sets,
  messages: [],
  outcome,
});
const set = (index, state, start, seconds, retriedAt = []) => ({
  node: "m",
  index,
  state,
  startedAt: at(start),
  seconds,
  retriedAt,
});

test("a straggler stands out while it still runs, and lanes are reused", () => {
  const history = new History();
  history.apply(update(1, [set(0, "running", 0), set(1, "running", 0)]));
  history.apply(update(1, [set(0, "success", 0, 2), set(2, "success", 2, 3, [at(3)])]));
  const spans = spansOf(history.runs.get(1), 9);
  assert.deepEqual(
    spans.map(({ end, lane, isStraggler, retries }) => [end, lane, isStraggler, retries]),
    [
      [2, 0, false, []],
      [9, 1, true, []],
      [5, 0, false, [3]],
    ],
  );
});

test("the history forgets old runs, but none that is running, and can be replayed", () => {
  const [history, copy] = [new History(), new History()];
  for (let id = 1; id <= 30; id++) {
    history.apply(update(id, [set(0, "running", 0)], id > 1 ? { nodes: [] } : undefined));
  }
  assert.deepEqual([...history.runs.keys()].slice(0, 2), [1, 12]);
  for (const each of history.replay()) copy.apply(each);
  assert.deepEqual(copy.runs, history.runs);
});

test("times and sizes", () => {
  assert.deepEqual([0.04, 59.96, 3725].map(duration), ["0.0s", "1m 0s", "1h 2m"]);
  assert.deepEqual([0, 1023, 1.5 * 2 ** 30].map(size), ["0 B", "1023 B", "1.5 GiB"]);
});
