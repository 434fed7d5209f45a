// Fetches the rows for the results grid.

import type * as vscode from "vscode";
import type { ToResults } from "../../common/messages.ts";
import type { Arguments, Rows } from "../../common/protocol.ts";
import { messageOf, type Server, settings } from "../server.ts";
import { Panel } from "./panel.ts";

export class ResultsView {
  private readonly panel: Panel<ToResults>;
  private latest?: ToResults;

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
  ) {
    this.panel = new Panel(context, "results", () => this.latest && this.panel.post(this.latest));
  }

  async show(argument: Arguments): Promise<void> {
    const waiting: ToResults = { status: "running", message: "Running the query…" };
    this.set(waiting);
    void this.panel.show(true);
    const rows = await this.server
      .execute<Rows>("show", { limit: settings().get("showLimit"), ...argument })
      .catch((error): Rows => ({ status: "error", message: messageOf(error) }));
    // A query that was started later has the view.
    if (this.latest === waiting) this.set(rows);
  }

  private set(results: ToResults): void {
    this.latest = results;
    this.panel.post(results);
  }
}
