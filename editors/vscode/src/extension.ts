import type * as vscode from "vscode";
import { Commands } from "./commands.ts";
import { Documents } from "./documents.ts";
import { Previews } from "./preview.ts";
import { Server } from "./server.ts";
import { StatusBar } from "./status.ts";
import { LineageView } from "./views/lineage.ts";
import { ResultsView } from "./views/results.ts";
import { RunsView } from "./views/runs.ts";

let server: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  server = new Server(context);
  const documents = new Documents(context, server);
  new Commands(context, server, documents, {
    status: new StatusBar(context, server, documents),
    previews: new Previews(context, server, documents),
    runs: new RunsView(context, server),
    results: new ResultsView(context, server),
    lineage: new LineageView(context, server, documents),
  });
  void documents.discover();
}

export function deactivate(): Promise<void> | undefined {
  return server?.stop();
}
