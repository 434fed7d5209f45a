// The results grid.

import type { ToResults } from "../common/messages.ts";
import { type Column, Grid } from "./grid.ts";
import { button, html, listen, send, setText } from "./page.ts";

type Row = (string | null)[];

const NUMERIC = /^(INT64|INTEGER|FLOAT(64)?|(BIG)?NUMERIC)\b/;
const WIDEST_COLUMN = 48;

const summary = html("span", { role: "status", class: "summary" });
const grid = new Grid<Row>("Results");
let table: Row[] = [];
let shown = "";
const copy = button("Copy as CSV", () => send({ type: "copy", text: csv(table) }));
document.body.append(html("header", {}, summary, copy), grid.element, grid.detail);

function csv(rows: Row[]): string {
  // An empty string is quoted, to tell it from NULL.
  const field = (cell: string | null) =>
    cell !== null && /^$|[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : (cell ?? "");
  return rows.map((row) => `${row.map(field).join(",")}\n`).join("");
}

function columnOf(name: string, type: string, index: number, rows: Row[]): Column<Row> {
  const isNumeric = NUMERIC.test(type);
  const hint = type.toLowerCase().replace(/<.*/s, "");
  const text = (row: Row) => row[index] ?? "NULL";
  const widest = rows.reduce((most, row) => Math.max(most, text(row).length), 0);
  const width = Math.min(Math.max(widest, name.length + hint.length + 3), WIDEST_COLUMN);
  return {
    title: name,
    hint,
    width: `calc(${width}ch + 18px)`,
    isNumeric,
    text,
    draw: (row) => row[index] ?? html("span", { class: "null" }, "NULL"),
    compare: (one, other) => {
      const [a = null, b = null] = [one[index], other[index]];
      if (a === null || b === null) return Number(b === null) - Number(a === null);
      // Numbers that a double cannot tell apart are told apart by their digits.
      const byText = Number(a > b) - Number(a < b);
      return isNumeric ? Number(a) - Number(b) || byText * Math.sign(Number(a)) : byText;
    },
  };
}

function show(results: ToResults): void {
  const text = JSON.stringify(results);
  if (text === shown) return;
  shown = text;
  const { columns = [], rows = [] } = results.status === "success" ? results : {};
  setText(summary, results.message);
  summary.classList.toggle("error", results.status === "error");
  table = [columns.map((column) => column.name), ...rows];
  copy.hidden = columns.length === 0;
  grid.show(
    columns.map(({ name, type }, index) => columnOf(name, type, index, rows)),
    rows,
  );
}

show({
  status: "running",
  message: "“Show Rows” puts the first rows of a model or a selection here.",
});
listen(show);
