// The commands of the palette, the title bar, the lenses and the light bulb.

import * as vscode from "vscode";
import type { Arguments, Preview } from "../common/protocol.ts";
import type { Documents } from "./documents.ts";
import type { Previews } from "./preview.ts";
import { messageOf, type Server } from "./server.ts";
import type { StatusBar } from "./status.ts";
import type { LineageView } from "./views/lineage.ts";
import type { ResultsView } from "./views/results.ts";
import type { RunsView } from "./views/runs.ts";

/** A lens or an action passes the server's argument, a menu a URI, and the palette nothing. */
type Given = Arguments | vscode.Uri | undefined;

interface Parts {
  status: StatusBar;
  previews: Previews;
  runs: RunsView;
  results: ResultsView;
  lineage: LineageView;
}

export class Commands {
  private readonly names = new Set<string>();

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly server: Server,
    private readonly documents: Documents,
    { status, previews, runs, results, lineage }: Parts,
  ) {
    const file = ({ uri }: Arguments) => vscode.Uri.parse(uri);
    const script = (given: Given) => (given instanceof vscode.Uri ? given : undefined);
    this.register("restart", () => server.restart());
    this.register("showLog", () => server.log.show());
    this.whenReady("selectTarget", () => status.pickTarget());
    this.whenReady("pickSet", (given) => previews.pickSet(script(given)));
    this.whenReady("toggleAdapter", (given) => previews.toggleAdapter(script(given)));
    this.onFile("run", (it) => runs.start("run", it));
    this.onFile("runLocally", (it) => runs.start("run", { ...it, local: true }));
    this.onFile("runUpstream", (it) => runs.start("run", { ...it, upstream: true }));
    this.onFile("runChanged", (it) => runs.start("run", { ...it, changed: true }));
    this.onFile("fullRefresh", (it) => runs.start("run", { ...it, fullRefresh: true }));
    this.onFile("estimate", (it) => runs.start("estimate", it));
    this.onFile("retry", (it) => runs.retry(it));
    this.onFile("cancel", (it) => runs.cancel(it));
    this.onFile("backfill", async (it) => {
      const ranges = await this.askForRanges(file(it));
      if (ranges) await runs.start("run", { ...it, ranges });
    });
    this.onFile("preview", (it) => previews.open(file(it), it));
    this.onFile("peek", (it) => previews.peek(file(it)));
    this.onFile("show", (it, isOffered) =>
      results.show(isOffered ? it : { ...it, range: selectionIn(it.uri) }),
    );
    this.onFile("lineage", () => lineage.show());
    for (const name of ["compile", "refreshSchemas"]) this.passOn(name);
    // A server newer than this extension may offer more.
    const passOnTheRest = () => {
      for (const command of server.commands) this.passOn(command.replace("dbt-fanout.", ""));
    };
    context.subscriptions.push(server.stateChanged.event(passOnTheRest));
  }

  private register(name: string, action: (given: Given) => unknown): void {
    if (this.names.has(name)) return;
    this.names.add(name);
    const guarded = async (given: Given) => {
      try {
        await action(given);
      } catch (error) {
        // A crash has a message of its own.
        if (this.server.state === "crashed") return;
        void vscode.window.showErrorMessage(`dbt-fanout: ${messageOf(error)}`);
      }
    };
    this.context.subscriptions.push(vscode.commands.registerCommand(`dbt-fanout.${name}`, guarded));
  }

  private whenReady(name: string, action: (given: Given) => unknown): void {
    this.register(name, async (given) => (await this.server.isReady()) && action(given));
  }

  /** `isOffered` is whether the server wrote the argument. */
  private onFile(name: string, action: (argument: Arguments, isOffered: boolean) => unknown): void {
    this.whenReady(name, (given) => {
      if (given && "uri" in given) return action(given, true);
      const uri = given?.scheme === "file" ? given : this.documents.current();
      if (!uri) throw new Error("open a model first");
      return action({ uri: uri.toString() }, false);
    });
  }

  private passOn(name: string): void {
    this.onFile(name, async (argument) => {
      const answer = await this.server.execute<{ status?: string; message?: string } | null>(
        name,
        argument,
      );
      if (answer?.status === "error") throw new Error(answer.message);
      if (answer?.message) void vscode.window.showInformationMessage(answer.message);
    });
  }

  private async askForRanges(model: vscode.Uri): Promise<string[] | undefined> {
    const { name, sets } = await this.server.ask<Preview>("preview", model);
    const value = sets[0]?.label.match(/^\w+=/)?.[0] ?? "";
    const split = (text: string) => text.trim().split(/\s+(?=\w+=)/);
    const answer = await vscode.window.showInputBox({
      title: `Backfill ${name}`,
      prompt:
        "Both ends are included, as in day=2026-09-01..2026-09-30. Put a space between ranges.",
      value,
      valueSelection: [value.length, value.length],
      ignoreFocusOut: true,
      validateInput: (text) =>
        text === value || split(text).every((range) => /^\w+=.+\.\..+$/.test(range))
          ? undefined
          : { message: "Write NAME=FIRST..LAST", severity: vscode.InputBoxValidationSeverity.Info },
    });
    return answer ? split(answer) : undefined;
  }
}

function selectionIn(uri: string): Arguments["range"] {
  const editor = vscode.window.activeTextEditor;
  if (editor?.document.uri.toString() !== uri || editor.selection.isEmpty) return undefined;
  const plain = ({ line, character }: vscode.Position) => ({ line, character });
  return { start: plain(editor.selection.start), end: plain(editor.selection.end) };
}
