// The lineage graph. dagre lays it out.

import {
  type EdgeLabel,
  Graph,
  type GraphLabel,
  layout,
  type NodeLabel,
  type Point,
} from "@dagrejs/dagre";
import { counted } from "../common/format.ts";
import type { ToLineage } from "../common/messages.ts";
import type { Lineage, LineageNode } from "../common/protocol.ts";
import { button, html, listen, send, setText, svg } from "./page.ts";

const NODE_HEIGHT = 42;
const PADDING = 12;
/** Beyond this the layout takes seconds, and the picture says nothing. */
const MOST_NODES = 500;

interface Box extends Point {
  node: LineageNode;
  element: SVGGElement;
}

let lineage: Lineage = { focus: "", nodes: [], edges: [] };
let boxes = new Map<string, Box>();
let shown = "";
let extent = { width: 1, height: 1 };
let scale = 1;

const picture = svg("svg", { role: "group", "aria-label": "Lineage" });
const stage = html("div", { class: "stage" }, picture);
const summary = html(
  "span",
  { role: "status", class: "summary" },
  "Open a model to see its lineage.",
);
const depths = [1, 2, 3, 5].map((value) => html("option", { value }, counted(value, "step")));
const depth = html(
  "select",
  { "aria-label": "Depth" },
  ...depths,
  html("option", { value: "whole" }, "Whole project"),
);
depth.value = "2";
const ZOOMS: Record<string, () => void> = {
  "-": () => zoom(scale / 1.25),
  "+": () => zoom(scale * 1.25),
  "=": () => zoom(scale * 1.25),
  "0": () =>
    zoom(Math.min(stage.offsetWidth / extent.width, stage.offsetHeight / extent.height, 1)),
};
const zoomer = (label: string, key: string, title: string) =>
  button(label, () => ZOOMS[key]?.(), `${title} (${key})`);
const tools = [
  zoomer("−", "-", "Zoom out"),
  zoomer("+", "+", "Zoom in"),
  zoomer("Fit", "0", "Fit"),
];
document.body.append(html("header", {}, depth, summary, ...tools), stage);

function zoom(wanted: number): void {
  scale = Math.min(Math.max(wanted, 0.1), 2);
  picture.setAttribute("viewBox", `0 0 ${extent.width} ${extent.height}`);
  picture.setAttribute("width", `${Math.floor(extent.width * scale)}`);
  picture.setAttribute("height", `${Math.floor(extent.height * scale)}`);
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text: string, font: string): number {
  if (ruler) ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler?.measureText(text).width ?? 0;
}

function caption({ kind, detail }: LineageNode): string {
  return detail || kind;
}

function curve(points: Point[]): string {
  const segment = ({ x, y }: Point, index: number) => {
    const from = points[index - 1];
    if (!from) return `M${x},${y}`;
    const middle = (from.x + x) / 2;
    return `C${middle},${from.y} ${middle},${y} ${x},${y}`;
  };
  return points.map(segment).join(" ");
}

function drawNode(node: LineageNode, { x = 0, y = 0, width, height }: NodeLabel): Box {
  const isFocus = node.id === lineage.focus;
  const element = svg(
    "g",
    {
      class: `node ${node.kind}`,
      transform: `translate(${x - width / 2},${y - height / 2})`,
      role: "link",
      tabindex: isFocus ? 0 : -1,
      "aria-current": `${isFocus}`,
      "aria-label": `${node.name}, ${caption(node)}`,
    },
    svg("title", {}, node.id),
    svg("rect", { class: "box", width, height, rx: 4 }),
    svg("rect", { class: "stripe", x: 4, y: 6, width: 3, height: height - 12, rx: 1.5 }),
    svg("text", { class: "name", x: PADDING + 2, y: 18 }, node.name),
    svg("text", { class: "caption", x: PADDING + 2, y: 33 }, caption(node)),
  );
  const box = { node, element, x, y };
  const open = () => node.location && send({ type: "open", location: node.location });
  element.addEventListener("click", open);
  element.addEventListener("keydown", (event) => {
    const next = neighbour(box, event.key);
    if (event.key === "Enter") open();
    if (event.key.startsWith("Arrow")) event.preventDefault();
    next?.element.focus();
  });
  return box;
}

/** Left and right follow the edges. Up and down stay in the column. */
function neighbour(box: Box, key: string): Box | undefined {
  const { id } = box.node;
  const column = [...boxes.values()].filter((other) => other.x === box.x);
  const candidates: Record<string, (Box | undefined)[]> = {
    ArrowLeft: lineage.edges.filter((it) => it.to === id).map((it) => boxes.get(it.from)),
    ArrowRight: lineage.edges.filter((it) => it.from === id).map((it) => boxes.get(it.to)),
    ArrowUp: column.filter((other) => other.y < box.y),
    ArrowDown: column.filter((other) => other.y > box.y),
  };
  const distance = (other?: Box) =>
    other ? Math.hypot(other.x - box.x, other.y - box.y) : Infinity;
  return candidates[key]?.sort((a, b) => distance(a) - distance(b))[0];
}

function draw(): void {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({ rankdir: "LR", nodesep: 12, ranksep: 56, marginx: PADDING, marginy: PADDING });
  for (const node of lineage.nodes) {
    const text = Math.max(widthOf(node.name, "600 13px"), widthOf(caption(node), "11px"));
    graph.setNode(node.id, { width: Math.ceil(text) + 2 * PADDING + 2, height: NODE_HEIGHT });
  }
  for (const { from, to } of lineage.edges) graph.setEdge(from, to, {});
  layout(graph);

  const edges = lineage.edges.map(({ from, to }) => {
    const side = ({ x = 0, y = 0, width }: NodeLabel, sign: number) => ({
      x: x + (sign * width) / 2,
      y,
    });
    const { points = [] } = graph.edge(from, to);
    // Only an edge that passes other columns needs dagre's bends.
    const bends = points.length > 3 ? points.slice(1, -1) : [];
    const d = curve([side(graph.node(from), 1), ...bends, side(graph.node(to), -1)]);
    const isNear = from === lineage.focus || to === lineage.focus;
    return svg("path", { class: isNear ? "edge near" : "edge", d, "marker-end": "url(#arrow)" });
  });
  const tip = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto" };
  const size = { markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 7 };
  const arrow = svg("marker", { ...tip, ...size }, svg("path", { d: "M0,0 L8,4 L0,8 z" }));
  boxes = new Map(lineage.nodes.map((node) => [node.id, drawNode(node, graph.node(node.id))]));
  picture.replaceChildren(arrow, ...edges, ...[...boxes.values()].map((box) => box.element));
  extent = { width: graph.graph().width ?? 1, height: graph.graph().height ?? 1 };
  zoom(scale);
  const { x = 0, y = 0 } = boxes.get(lineage.focus) ?? {};
  stage.scrollTo(x * scale - stage.clientWidth / 2, y * scale - stage.clientHeight / 2);
  if (document.hasFocus() && document.activeElement === document.body) focusNode()?.focus();
}

function focusNode(): SVGGElement | undefined {
  return boxes.get(lineage.focus)?.element;
}

depth.addEventListener("change", () =>
  send({ type: "depth", depth: Number(depth.value) || "whole" }),
);
window.addEventListener(
  "focus",
  () => document.activeElement === document.body && focusNode()?.focus({ preventScroll: true }),
);
stage.addEventListener(
  "keydown",
  (event) => event.ctrlKey || event.metaKey || ZOOMS[event.key]?.(),
);
stage.addEventListener("pointermove", (event) => {
  if (event.buttons === 1) stage.scrollBy(-event.movementX, -event.movementY);
});
listen<ToLineage>((message) => {
  const text = JSON.stringify(message);
  if (text === shown) return;
  shown = text;
  if ("message" in message || message.nodes.length > MOST_NODES) {
    const excess = `There are more than ${MOST_NODES} nodes to draw. Choose fewer steps.`;
    setText(summary, "message" in message ? message.message : excess);
    picture.replaceChildren();
    return;
  }
  lineage = message;
  const name = lineage.nodes.find((node) => node.id === lineage.focus)?.name;
  setText(summary, [name, counted(lineage.nodes.length, "node")].filter(Boolean).join(" · "));
  draw();
});
