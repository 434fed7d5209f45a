// A run at a glance: a lane for each worker, and a bar for each set.

import { duration } from "../common/format.ts";
import type { Span } from "../common/timeline.ts";
import { html } from "./page.ts";

const TALLEST_LANE = 12;
const TALLEST_CHART = 60;

export class Timeline {
  private readonly canvas = html("canvas", { role: "img" });
  private readonly ends = [html("span"), html("span")] as const;
  readonly element = html(
    "figure",
    {},
    this.canvas,
    html("figcaption", { class: "muted" }, this.ends[0], legend(), this.ends[1]),
  );
  private spans: Span[] = [];
  private range = { first: 0, last: 1 };
  private width = 0;
  private laneHeight = TALLEST_LANE;

  constructor(onPick: (span: Span) => void) {
    this.canvas.addEventListener("click", (event) => {
      const span = this.spanAt(event);
      if (span) onPick(span);
    });
    this.canvas.addEventListener("pointermove", (event) => {
      const span = this.spanAt(event);
      this.canvas.title = span ? `${span.set.label}: ${duration(span.end - span.start)}` : "";
    });
    new ResizeObserver(() => this.draw()).observe(this.element);
    // A canvas does not follow the theme by itself.
    const style = { attributeFilter: ["style"] };
    new MutationObserver(() => this.draw()).observe(document.documentElement, style);
  }

  show(spans: Span[]): void {
    this.spans = spans;
    this.element.hidden = spans.length < 2;
    const first = spans.reduce((least, span) => Math.min(least, span.start), Infinity);
    const last = spans.reduce((most, span) => Math.max(most, span.end), first + 0.1);
    if (this.element.hidden) return;
    this.range = { first, last };
    [this.ends[0].textContent, this.ends[1].textContent] = [duration(first), duration(last)];
    const count = (isMeant: (span: Span) => unknown) => spans.filter(isMeant).length;
    const [slow, retried] = [count((it) => it.isStraggler), count((it) => it.retries.length)];
    this.canvas.ariaLabel = `Timeline of ${spans.length} sets: ${slow} slow, ${retried} retried`;
    this.draw();
  }

  private x(seconds: number): number {
    const { first, last } = this.range;
    return ((seconds - first) / (last - first)) * this.width;
  }

  private spanAt({ offsetX, offsetY }: MouseEvent): Span | undefined {
    const lane = Math.floor(offsetY / this.laneHeight);
    return this.spans.find(
      (it) => it.lane === lane && this.x(it.start) <= offsetX && offsetX <= this.x(it.end),
    );
  }

  private draw(): void {
    const { canvas, spans } = this;
    const lanes = spans.reduce((most, span) => Math.max(most, span.lane + 1), 1);
    this.laneHeight = Math.min(TALLEST_LANE, TALLEST_CHART / lanes);
    canvas.style.height = `${lanes * this.laneHeight}px`;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const height = this.laneHeight > 4 ? this.laneHeight - 2 : this.laneHeight;
    const paint = (tone: string, bars: [Span, number, number][]) => {
      pen.fillStyle = style.getPropertyValue(`--${tone}`);
      // Among thousands of sets that went well, the one that did not must still catch the eye.
      const isQuiet = tone === "success";
      pen.globalAlpha = isQuiet ? 0.5 : 1;
      for (const [{ lane }, start, end] of bars) {
        const full = this.x(end) - this.x(start);
        const width = full > 4 ? full - 1 : isQuiet ? full : 3;
        pen.fillRect(this.x(start), lane * this.laneHeight, width, height);
      }
    };
    // What needs attention goes on top, where thin bars overlap.
    for (const tone of ["success", "cancelled", "running", "retrying", "slow", "error"]) {
      const bars = spans.filter((span) => toneOf(span) === tone);
      paint(
        tone,
        bars.map((span) => [span, span.start, span.end]),
      );
    }
    paint(
      "retry",
      spans.flatMap((it) => it.retries.map((at): [Span, number, number] => [it, at, at])),
    );
  }
}

export function toneOf({ set, isStraggler }: Span): string {
  return isStraggler && set.state !== "error" && set.state !== "cancelled" ? "slow" : set.state;
}

function legend(): HTMLElement {
  const names = {
    success: "done",
    running: "running",
    slow: "straggler",
    error: "failed",
    retry: "retry",
  };
  const key = ([tone, name]: [string, string]) => html("span", { class: `key ${tone}` }, name);
  return html("span", { class: "legend" }, ...Object.entries(names).map(key));
}
