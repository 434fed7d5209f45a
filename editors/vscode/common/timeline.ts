// When each set ran, and which of them deserve a look.

import type { Run } from "./history.ts";
import type { SetState } from "./protocol.ts";

/** A straggler takes this many times as long as its node's median set, and a second more. */
const STRAGGLER_RATIO = 2;

/** Times are seconds since the run began. */
export interface Span {
  set: SetState;
  start: number;
  end: number;
  retries: number[];
  isStraggler: boolean;
  /** Sets in one lane do not overlap, so there are as many lanes as ran at once. */
  lane: number;
}

export function isActive({ state }: SetState): boolean {
  return state === "running" || state === "retrying";
}

/** `now` is in seconds since the run began. */
export function spansOf(run: Run, now: number): Span[] {
  const began = Date.parse(run.heading.startedAt);
  const since = (time: string) => Math.max((Date.parse(time) - began) / 1000, 0);
  const spans = [...run.sets.values()].map((set): Span => {
    const start = set.startedAt ? since(set.startedAt) : now;
    const end = isActive(set) ? Math.max(now, start) : start + (set.seconds ?? 0);
    return { set, start, end, retries: set.retriedAt.map(since), isStraggler: false, lane: 0 };
  });

  const times = new Map([...run.nodes.keys()].map((node) => [node, [] as number[]]));
  for (const { set, start, end } of spans) {
    if (set.state === "success") times.get(set.node)?.push(end - start);
  }
  for (const list of times.values()) list.sort((a, b) => a - b);

  const laneEnds: number[] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const peers = times.get(span.set.node) ?? [];
    const median = peers[Math.floor((peers.length - 1) / 2)] ?? Infinity;
    span.isStraggler = span.end - span.start > Math.max(median * STRAGGLER_RATIO, median + 1);
    // A set's time is rounded, so it may seem to end just after the next one began.
    const free = laneEnds.findIndex((end) => end <= span.start + 0.03);
    span.lane = free < 0 ? laneEnds.length : free;
    laneEnds[span.lane] = span.end;
  }
  return spans;
}
