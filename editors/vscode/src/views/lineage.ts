// Keeps the lineage view on the active model.

import type * as vscode from "vscode";
import type { ToLineage } from "../../common/messages.ts";
import type { Lineage } from "../../common/protocol.ts";
import { coalesced } from "../coalesce.ts";
import type { Documents } from "../documents.ts";
import { messageOf, type Server } from "../server.ts";
import { Panel } from "./panel.ts";

export class LineageView {
  private readonly panel: Panel<ToLineage>;
  private reach: { depth?: number; whole?: boolean } = {};

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
    private readonly documents: Documents,
  ) {
    this.panel = new Panel(context, "lineage", (message) => {
      if (message.type === "depth") {
        this.reach = message.depth === "whole" ? { whole: true } : { depth: message.depth };
      }
      return this.refresh();
    });
    context.subscriptions.push(
      server.checked.event(this.refresh),
      documents.changed.event(this.refresh),
    );
  }

  show(): Promise<void> {
    return this.panel.show(false);
  }

  private readonly refresh = coalesced(async () => {
    const { model } = this.documents;
    if (!model || !this.panel.isVisible) return;
    const lineage = this.server.ask<Lineage>("lineage", model, this.reach);
    this.panel.post(await lineage.catch((error) => ({ message: messageOf(error) })));
  });
}
