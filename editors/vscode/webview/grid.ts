// A sortable table that works by keyboard, and draws only the rows in sight.

import { type Child, html, send, setText } from "./page.ts";

const ROW_HEIGHT = 22;
const SPARE_ROWS = 10;
const HEADER = -1;

export interface Column<Row> {
  title: string;
  hint?: string;
  /** A CSS grid track. */
  width: string;
  isNumeric?: boolean;
  text(row: Row): string;
  draw?(row: Row): Child;
  compare?(one: Row, other: Row): number;
  /** On Enter, or a click on a link in the cell. */
  open?(row: Row): void;
}

export class Grid<Row> {
  readonly element: HTMLElement;
  /** The whole text of the cell at the cursor, if there is more than fits. */
  readonly detail = html("div", { class: "detail", hidden: "" });
  private readonly head = html("div", { role: "row", class: "head", "aria-rowindex": 1 });
  private readonly body = html("div", { role: "rowgroup" });
  private columns: Column<Row>[] = [];
  private given: Row[] = [];
  private rows: Row[] = [];
  private order?: { column: number; sign: 1 | -1 };
  private cursor = { row: 0, column: 0 };

  constructor(label: string) {
    const attributes = { role: "grid", tabindex: 0, "aria-label": label };
    this.element = html("div", attributes, this.head, this.body);
    this.element.setAttribute("aria-activedescendant", "cursor");
    this.element.addEventListener("scroll", () => this.draw());
    this.element.addEventListener("keydown", (event) => this.press(event));
    // Not a click: during a run the cell is replaced before the button is up again.
    this.element.addEventListener("pointerdown", (event) => this.point(event));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** Other columns start afresh; with the same ones the order and the cursor stay. */
  show(columns: Column<Row>[], rows: Row[]): void {
    if (columns !== this.columns) {
      [this.columns, this.order, this.cursor] = [columns, undefined, { row: 0, column: 0 }];
      this.element.style.setProperty("--columns", columns.map((it) => it.width).join(" "));
      this.element.scrollTo(0, 0);
    }
    this.given = rows;
    const column = this.order && columns[this.order.column];
    const sign = this.order?.sign ?? 1;
    this.rows = column ? rows.toSorted((a, b) => sign * compare(column, a, b)) : rows;
    this.element.hidden = columns.length === 0;
    this.element.setAttribute("aria-rowcount", `${rows.length + 1}`);
    this.body.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.draw();
  }

  select(isMeant: (row: Row) => boolean): void {
    this.element.focus();
    this.moveTo(Math.max(this.rows.findIndex(isMeant), 0), this.cursor.column);
  }

  private draw(): void {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const count = Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    this.head.replaceChildren(...this.columns.map((it, index) => this.heading(it, index)));
    this.body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    const inSight = this.rows.slice(first, first + count);
    this.body.replaceChildren(...inSight.map((row, offset) => this.line(row, first + offset)));

    const cell = this.body.querySelector("#cursor");
    const [row, column] = [this.rows[this.cursor.row], this.columns[this.cursor.column]];
    const text = row && column ? column.text(row) : "";
    if (cell || !text) {
      this.detail.hidden = !cell || (cell.scrollWidth <= cell.clientWidth && !text.includes("\n"));
    }
    setText(this.detail, text);
  }

  private cell(role: string, row: number, column: number, ...children: Child[]): HTMLElement {
    const cell = html("div", { role, "data-row": row, "data-column": column }, ...children);
    if (row === this.cursor.row && column === this.cursor.column) cell.id = "cursor";
    if (this.columns[column]?.isNumeric) cell.className = "numeric";
    return cell;
  }

  private heading({ title, hint }: Column<Row>, index: number): HTMLElement {
    const hints = hint ? [" ", html("span", { class: "muted" }, hint)] : [];
    const cell = this.cell("columnheader", HEADER, index, title, ...hints);
    if (this.order?.column === index) {
      cell.setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
    }
    return cell;
  }

  private line(row: Row, index: number): HTMLElement {
    const cells = this.columns.map((column, at) =>
      this.cell("gridcell", index, at, column.draw?.(row) ?? column.text(row)),
    );
    return html("div", { role: "row", "aria-rowindex": index + 2 }, ...cells);
  }

  private moveTo(row: number, column: number): void {
    this.cursor = {
      row: Math.max(Math.min(row, this.rows.length - 1), HEADER),
      column: Math.max(Math.min(column, this.columns.length - 1), 0),
    };
    this.draw();
    const top = this.cursor.row * ROW_HEIGHT;
    const lowest = top + 2 * ROW_HEIGHT - this.element.clientHeight;
    if (top >= 0) this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), top);
    this.draw();
    this.element.querySelector("#cursor")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  private activate(): void {
    const { row, column } = this.cursor;
    if (row === HEADER) {
      const sign = this.order?.column === column ? this.order.sign : undefined;
      this.order = sign === -1 ? undefined : { column, sign: sign ? -1 : 1 };
      this.show(this.columns, this.given);
    } else if (this.rows[row]) {
      this.columns[column]?.open?.(this.rows[row]);
    }
  }

  private point({ target, button }: PointerEvent): void {
    const cell = target instanceof Element && target.closest<HTMLElement>("[data-row]");
    if (!cell || button !== 0) return;
    const isLink = target.matches(".link");
    this.element.focus();
    this.moveTo(Number(cell.dataset.row), Number(cell.dataset.column));
    if (isLink || this.cursor.row === HEADER) this.activate();
  }

  private press(event: KeyboardEvent): void {
    const { row, column } = this.cursor;
    const page = Math.max(Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2, 1);
    const isChord = event.ctrlKey || event.metaKey;
    const copy = () => {
      const [cells, at] = [this.rows[row], this.columns[column]];
      if (at) send({ type: "copy", text: cells ? at.text(cells) : at.title });
    };
    const keys: Record<string, () => void> = isChord
      ? { Home: () => this.moveTo(0, 0), End: () => this.moveTo(Infinity, Infinity), c: copy }
      : {
          ArrowUp: () => this.moveTo(row - 1, column),
          ArrowDown: () => this.moveTo(row + 1, column),
          ArrowLeft: () => this.moveTo(row, column - 1),
          ArrowRight: () => this.moveTo(row, column + 1),
          PageUp: () => this.moveTo(Math.max(row - page, 0), column),
          PageDown: () => this.moveTo(row + page, column),
          Home: () => this.moveTo(row, 0),
          End: () => this.moveTo(row, Infinity),
          Enter: () => this.activate(),
        };
    const action = keys[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }
}

const collator = new Intl.Collator(undefined, { numeric: true });

function compare<Row>(column: Column<Row>, one: Row, other: Row): number {
  return column.compare?.(one, other) ?? collator.compare(column.text(one), column.text(other));
}
