// Starts runs, and keeps their history for the runs view.

import * as vscode from "vscode";
import { History } from "../../common/history.ts";
import type { FromView, ToRuns } from "../../common/messages.ts";
import type { Arguments, Outcome, RunUpdate } from "../../common/protocol.ts";
import { resourcePaths, setContext } from "../documents.ts";
import type { Server } from "../server.ts";
import { Panel } from "./panel.ts";

const STATUS_MESSAGE_MS = 8000;

export class RunsView {
  private readonly history = new History();
  private readonly panel: Panel<ToRuns>;
  /** Each server counts its runs from 1, so ours go on from those of the last. */
  private idOffset = 0;

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
  ) {
    this.panel = new Panel(context, "runs", (message) => this.receive(message));
    setContext("running", []);
    context.subscriptions.push(
      server.ran.event((update) => this.record({ ...update, id: update.id + this.idOffset })),
      server.stateChanged.event((state) => state === "crashed" && this.abandon()),
      server.stateChanged.event((state) => {
        if (state !== "running") return;
        this.abandon();
        this.idOffset = Math.max(this.idOffset, ...this.history.runs.keys());
      }),
    );
  }

  async start(command: RunUpdate["command"], argument: Arguments): Promise<void> {
    const options = { location: vscode.ProgressLocation.Window };
    const outcome = await vscode.window.withProgress(options, (progress) =>
      this.server.execute<Outcome>(command, argument, (message) => progress.report({ message })),
    );
    if (this.panel.isVisible) return;
    if (outcome.status === "error") void vscode.window.showErrorMessage(outcome.message);
    else vscode.window.setStatusBarMessage(outcome.message, STATUS_MESSAGE_MS);
  }

  /** Unless told where, it goes where the model last ran, which may be the emulator. */
  retry(argument: Arguments): Promise<void> {
    const { target, local } =
      [...this.history.runs.values()]
        .map((run) => run.heading)
        .findLast((it) => it.command !== "estimate" && isSame(it.uri, argument.uri)) ?? {};
    return this.start("retry", { target, local, ...argument });
  }

  async cancel(argument: Arguments): Promise<void> {
    const { cancelled } = await this.server.execute<{ cancelled: number }>("cancel", argument);
    if (cancelled === 0) void vscode.window.showInformationMessage("This model is not running.");
  }

  private record(update: RunUpdate): void {
    const isNew = !this.history.runs.has(update.id);
    this.history.apply(update);
    this.panel.post({ updates: [update], now: Date.now() });
    for (const { level, message } of update.messages) {
      this.server.log[level === "warning" ? "warn" : "info"](`${update.name}: ${message}`);
    }
    if (isNew) void this.panel.show(true);
    if (isNew || update.outcome) {
      const running = this.history.running.map((run) => vscode.Uri.parse(run.heading.uri));
      setContext("running", running.flatMap(resourcePaths));
    }
  }

  private abandon(): void {
    for (const { heading } of this.history.running) {
      const message = "The server stopped during this run. Its jobs may still be running.";
      const seconds = (Date.now() - Date.parse(heading.startedAt)) / 1000;
      const outcome: Outcome = { status: "error", message, seconds, errors: [], nodes: [] };
      this.record({ ...heading, nodes: [], sets: [], messages: [], outcome });
    }
  }

  private receive(message: FromView): unknown {
    if (message.type === "ready") {
      return this.panel.post({ updates: this.history.replay(), now: Date.now() });
    }
    const run = "id" in message && this.history.runs.get(message.id);
    if (!run) return;
    const { uri, target, local, id } = run.heading;
    const argument = message.type === "retry" ? { target, local } : { id: id - this.idOffset };
    return vscode.commands.executeCommand(`dbt-fanout.${message.type}`, { uri, ...argument });
  }
}

function isSame(one: string, other: string): boolean {
  return vscode.Uri.parse(one).fsPath === vscode.Uri.parse(other).fsPath;
}
