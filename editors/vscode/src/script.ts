// A read-only document that holds a model's script.

import * as vscode from "vscode";
import type { Preview } from "../common/protocol.ts";
import { coalesced } from "./coalesce.ts";
import { messageOf, type Server } from "./server.ts";

export class Script {
  model?: vscode.Uri;
  node?: string;
  adapter = false;
  /** The last answer without errors. It stays while the model is half typed. */
  shown?: Preview;
  /** Why the text is out of date. */
  problem?: string;
  text = "-- Open a model to see its script.\n";
  /** The chosen set of each model. */
  private readonly setIndexes = new Map<string, number | undefined>();
  private shownFor?: string;

  constructor(
    readonly uri: vscode.Uri,
    private readonly server: Server,
    private readonly onChange: (script: Script) => void,
  ) {}

  get setIndex(): number | undefined {
    return this.setIndexes.get(String(this.model));
  }

  set setIndex(index: number | undefined) {
    this.setIndexes.set(String(this.model), index);
  }

  get editors(): vscode.TextEditor[] {
    const uri = this.uri.toString();
    return vscode.window.visibleTextEditors.filter((it) => it.document.uri.toString() === uri);
  }

  readonly refresh = coalesced(async () => {
    const { model, adapter } = this;
    if (!model) return;
    if (this.shownFor !== `${adapter} ${model}`) this.shown = undefined;
    this.shownFor = `${adapter} ${model}`;
    try {
      const preview = await this.ask(model);
      this.problem = preview.errors[0]?.message;
      if (!this.problem) this.shown = preview;
      this.text = (this.shown ?? preview).sql;
    } catch (error) {
      this.problem = messageOf(error);
      this.text = this.shown?.sql ?? this.problem.replace(/^/gm, "-- ");
    }
    this.onChange(this);
  });

  private async ask(model: vscode.Uri): Promise<Preview> {
    const ask = (setIndex?: number) =>
      this.server.ask<Preview>("preview", model, {
        node: this.node,
        setIndex,
        adapter: this.adapter,
      });
    const preview = await ask(this.setIndex);
    if (preview.errors.length === 0 || this.setIndex === undefined) return preview;
    // An edit may have removed the chosen set.
    const whole = await ask();
    if (whole.errors.length === 0) this.setIndexes.delete(String(model));
    return whole;
  }
}
