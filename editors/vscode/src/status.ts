// Where a run would write, in the status bar.

import * as vscode from "vscode";
import type { Project } from "../common/protocol.ts";
import { coalesced } from "./coalesce.ts";
import type { Documents } from "./documents.ts";
import { type Server, type State, settings } from "./server.ts";

const TROUBLES: Partial<Record<State, string>> = {
  untrusted: "$(shield) dbt-fanout: untrusted workspace",
  starting: "$(loading~spin) dbt-fanout",
  missing: "$(error) dbt-fanout: not found",
  crashed: "$(error) dbt-fanout: stopped",
};

export class StatusBar {
  private readonly item = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left, 1);

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
    private readonly documents: Documents,
  ) {
    this.item.name = "dbt-fanout target";
    this.item.command = "dbt-fanout.selectTarget";
    context.subscriptions.push(
      this.item,
      server.stateChanged.event(this.refresh),
      server.checked.event(this.refresh),
      documents.changed.event(this.refresh),
    );
  }

  async pickTarget(): Promise<void> {
    const project = await this.project();
    if (!project) return;
    const { name, target, targets, local } = project;
    const choice = (chosen: string, isLocal: boolean) => ({
      label: isLocal ? "$(vm) Local emulator" : `$(database) ${chosen}`,
      description: chosen === target && isLocal === local ? "current" : undefined,
      detail: isLocal
        ? "Needs no credentials, and writes to the project's target folder"
        : undefined,
      target: chosen,
      local: isLocal,
    });
    const items = [...targets.map((it) => choice(it, false)), choice(target, true)];
    const placeHolder = `Where runs of ${name} write${targets.length ? "" : " (it has no profile)"}`;
    const chosen = await vscode.window.showQuickPick(items, { placeHolder });
    if (!chosen) return;
    // The target goes first: in between, a run must not reach BigQuery on the old one.
    if (chosen.target !== target) {
      const uri = String(this.documents.file);
      await this.server.execute("selectTarget", { uri, target: chosen.target });
    }
    if (chosen.local !== local) {
      await settings().update("local", chosen.local, !vscode.workspace.workspaceFolders);
    }
    await this.refresh();
  }

  private async project(): Promise<Project | null> {
    const { file } = this.documents;
    return file ? this.server.ask<Project | null>("project", file).catch(() => null) : null;
  }

  private readonly refresh = coalesced(async () => {
    const project = this.server.state === "running" ? await this.project() : null;
    const { state } = this.server;
    const isDown = state === "missing" || state === "crashed";
    const color = isDown ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
    this.item.backgroundColor = color;
    const text = TROUBLES[state] ?? (project && describe(project));
    this.item.text = text ?? "";
    this.item.tooltip = project ? "Select where dbt-fanout's runs write" : undefined;
    text ? this.item.show() : this.item.hide();
  });
}

function describe({ name, target, local, hasProfile }: Project): string {
  if (local) return `$(vm) ${name}: local emulator`;
  return `$(database) ${name}: ${hasProfile ? target : "no profile"}`;
}
