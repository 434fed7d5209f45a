// The runs view: one run's summary, timeline and sets.

import { counted, duration, size } from "../common/format.ts";
import { History, type Run } from "../common/history.ts";
import type { ToRuns } from "../common/messages.ts";
import type { Outcome, SetState } from "../common/protocol.ts";
import { isActive, type Span, spansOf } from "../common/timeline.ts";
import { type Column, Grid } from "./grid.ts";
import { button, html, listen, send, setText } from "./page.ts";
import { Timeline, toneOf } from "./timeline.ts";

const TICK_MS = 250;

const STATES = {
  error: "✕ failed",
  retrying: "↻ retrying",
  running: "● running",
  pending: "○ pending",
  cancelled: "⊘ cancelled",
  skipped: "○ skipped",
  unknown: "? unknown",
  success: "✓ done",
};

/** A set, a node that has none, or all the sets that have not begun. */
interface Line {
  state: keyof typeof STATES;
  label: string;
  seconds?: number | null;
  rows?: number | null;
  bytes?: number | null;
  set?: SetState;
  span?: Span;
}

type Cost = NonNullable<Outcome["estimate"]>["lines"][number];

function measure(
  title: string,
  of: (line: Line) => number | null | undefined,
  format: (value: number) => string,
): Column<Line> {
  const text = (line: Line) => {
    const value = of(line);
    return typeof value === "number" ? format(value) : "";
  };
  return {
    title,
    width: title === "Rows" ? "112px" : "88px",
    isNumeric: true,
    text,
    compare: (a, b) => (of(a) ?? -1) - (of(b) ?? -1),
  };
}

function remark({ set, span }: Line): string {
  const tries = set && set.attempts > 1 ? counted(set.attempts, "attempt") : "";
  const error = set?.state === "success" ? "" : set?.error;
  return [span?.isStraggler && "straggler", tries, error].filter(Boolean).join(" · ");
}

const LINES: Column<Line>[] = [
  {
    title: "State",
    width: "96px",
    text: (line) => STATES[line.state],
    draw: ({ state, span }) =>
      html(
        "span",
        { class: `state ${span && state !== "unknown" ? toneOf(span) : state}` },
        STATES[state],
      ),
    compare: (a, b) => Object.keys(STATES).indexOf(a.state) - Object.keys(STATES).indexOf(b.state),
  },
  { title: "Set", width: "minmax(160px, 1fr)", text: (line) => line.label },
  measure("Time", (line) => line.seconds, duration),
  measure(
    "Rows",
    (line) => line.rows,
    (rows) => rows.toLocaleString("en"),
  ),
  measure("Bytes", (line) => line.bytes, size),
  {
    title: "Job",
    width: "96px",
    text: ({ set }) => set?.jobId ?? "",
    draw: ({ set }) =>
      html(
        "span",
        { class: set?.link ? "link" : "muted" },
        set?.link ? "Open job" : set?.jobId ? `…${set.jobId.slice(-8)}` : "",
      ),
    open: ({ set }) => set?.link && send({ type: "browse", link: set.link }),
  },
  {
    title: "Notes",
    width: "minmax(160px, 1fr)",
    text: remark,
    draw: (line) => html("span", { class: line.set?.location ? "error link" : "" }, remark(line)),
    open: ({ set }) => set?.location && send({ type: "open", location: set.location }),
  },
];

const COSTS: Column<Cost>[] = [
  { title: "Statement or set", width: "minmax(160px, 1fr)", text: (cost) => cost.label },
  {
    title: "Estimate",
    width: "minmax(160px, 2fr)",
    text: (cost) => cost.text,
    compare: (a, b) => a.bytes - b.bytes,
  },
];

const history = new History();
let chosen = 0;
let clockOffset = 0;

const picker = html("select", { "aria-label": "Run" });
const summary = html("span", { role: "status", class: "summary" });
const cancel = button("Cancel", () => send({ type: "cancel", id: chosen }));
const retry = button("Retry", () => send({ type: "retry", id: chosen }));
const lines = new Grid<Line>("Sets");
const costs = new Grid<Cost>("Estimate");
const timeline = new Timeline((span) => lines.select((line) => line.set === span.set));
const header = html("header", {}, picker, summary, cancel, retry);
document.body.append(
  header,
  timeline.element,
  lines.element,
  lines.detail,
  costs.element,
  costs.detail,
);

function linesOf(run: Run, spans: Span[]): Line[] {
  return [...run.nodes.values()].flatMap((node): Line[] => {
    const own = spans.filter((span) => span.set.node === node.node);
    const named = (label: string) =>
      run.nodes.size > 1 || !label ? [node.name, label].filter(Boolean).join(" · ") : label;
    const settled = (state: Line["state"], isOpen: boolean) =>
      isOpen && run.outcome ? "unknown" : state;
    if (own.length === 0) {
      const { status, seconds, rows, bytesProcessed: bytes } = node;
      return [
        { state: settled(status, status === "running"), label: named(""), seconds, rows, bytes },
      ];
    }
    const sets = own
      .sort((a, b) => a.set.index - b.set.index)
      .map((span): Line => {
        const { set, start, end } = span;
        const state = settled(set.state, isActive(set));
        return {
          state,
          label: named(set.label),
          seconds: end - start,
          rows: set.rows,
          bytes: set.bytesProcessed,
          set,
          span,
        };
      });
    const open = own.filter(({ set }) => set.state !== "success" && set.state !== "error").length;
    const waiting = node.sets - node.done - node.failed - open;
    const label = named(counted(waiting, "more set"));
    return waiting > 0 ? [...sets, { state: run.outcome ? "skipped" : "pending", label }] : sets;
  });
}

function title({ heading, outcome }: Run): string {
  const { name, command, local, target, startedAt } = heading;
  const time = new Date(startedAt).toLocaleTimeString([], { timeStyle: "medium" });
  const what = command === "run" ? name : `${name} (${command})`;
  return `${STATES[outcome?.status ?? "running"][0]} ${what} · ${local ? "emulator" : target} · ${time}`;
}

function progress(run: Run): string {
  const node = [...run.nodes.values()].findLast((it) => it.status === "running");
  if (!node || node.sets < 2) return node ? `Building ${node.name}…` : "Starting…";
  const failed = node.failed ? `, ${node.failed} failed` : "";
  return `${node.name}: ${node.done.toLocaleString("en")} of ${counted(node.sets, "set")} done${failed}`;
}

function draw(): void {
  const run = history.runs.get(chosen);
  const { outcome } = run ?? {};
  const isEstimate = run?.heading.command === "estimate";
  picker.hidden = !run;
  cancel.hidden = !run || Boolean(outcome);
  retry.hidden = !outcome || outcome.status === "success" || isEstimate || !run?.nodes.size;
  summary.classList.toggle("error", outcome?.status === "error");
  setText(
    summary,
    outcome?.message ?? (run ? progress(run) : "Run a model, and its sets appear here."),
  );

  const elapsed = (Date.now() + clockOffset - Date.parse(run?.heading.startedAt ?? "")) / 1000;
  const spans = run && !isEstimate ? spansOf(run, outcome?.seconds ?? elapsed) : [];
  timeline.show(spans);
  lines.show(run?.nodes.size && !isEstimate ? LINES : [], run ? linesOf(run, spans) : []);
  costs.show(outcome?.estimate ? COSTS : [], outcome?.estimate?.lines ?? []);
}

picker.addEventListener("change", () => {
  chosen = Number(picker.value);
  draw();
});
setInterval(() => history.runs.get(chosen)?.outcome || draw(), TICK_MS);
draw();
listen<ToRuns>(({ updates, now }) => {
  clockOffset = now - Date.now();
  let isListStale = false;
  for (const update of updates) {
    const isNew = !history.runs.has(update.id);
    if (isNew) chosen = update.id;
    isListStale ||= isNew || Boolean(update.outcome);
    history.apply(update);
  }
  // In between, the ticks draw.
  if (!isListStale) return;
  const options = [...history.runs].map(([value, run]) => html("option", { value }, title(run)));
  picker.replaceChildren(...options.reverse());
  picker.value = `${chosen}`;
  draw();
});
