// The script beside the model, and inside it as a peek.
//
// VS Code applies a provided document's new text as the smallest edits, which keeps its scroll
// position and its colours.

import * as vscode from "vscode";
import { counted } from "../common/format.ts";
import type { Arguments } from "../common/protocol.ts";
import type { Documents } from "./documents.ts";
import { Script } from "./script.ts";
import type { Server } from "./server.ts";

const SCHEME = "dbt-fanout-preview";
/** Most errors last only until the next key, and must not make the script blink. */
const FADE_DELAY_MS = 700;

export class Previews {
  private readonly beside: Script;
  private readonly inline: Script;
  private readonly textChanged = new vscode.EventEmitter<vscode.Uri>();
  private readonly lensesChanged = new vscode.EventEmitter<void>();
  private readonly faded = vscode.window.createTextEditorDecorationType({ opacity: "0.55" });
  private readonly fading = new Map<Script, NodeJS.Timeout>();
  /** Where the user had scrolled to, for each model. */
  private readonly topLines = new Map<string, number>();
  private pendingTopLine?: number;

  constructor(
    context: vscode.ExtensionContext,
    server: Server,
    private readonly documents: Documents,
  ) {
    const script = (path: string) =>
      new Script(vscode.Uri.from({ scheme: SCHEME, path }), server, (it) => this.repaint(it));
    this.beside = script("/dbt-fanout/Script preview");
    this.inline = script("/dbt-fanout/Script");
    context.subscriptions.push(
      this.faded,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        onDidChange: this.textChanged.event,
        provideTextDocumentContent: (uri) => this.scriptAt(uri).text,
      }),
      vscode.languages.registerCodeLensProvider(
        { scheme: SCHEME },
        {
          onDidChangeCodeLenses: this.lensesChanged.event,
          provideCodeLenses: ({ uri }) => lensesOf(this.scriptAt(uri)),
        },
      ),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.restoreScroll(document)),
      vscode.window.onDidChangeVisibleTextEditors(() => this.refresh()),
      server.checked.event(() => this.refresh()),
      server.stateChanged.event(() => this.refresh()),
      documents.changed.event(() => this.refresh()),
    );
  }

  async open(model: vscode.Uri, { node, setIndexes }: Partial<Arguments> = {}): Promise<void> {
    this.follow(model);
    this.beside.node = node ?? this.beside.node;
    if (setIndexes) this.beside.setIndex = setIndexes[0];
    await this.beside.refresh();
    const viewColumn = this.beside.editors[0]?.viewColumn ?? vscode.ViewColumn.Beside;
    const options = { viewColumn, preserveFocus: true, preview: false };
    await vscode.window.showTextDocument(this.beside.uri, options);
  }

  async peek(model: vscode.Uri): Promise<void> {
    this.inline.model = model;
    await this.inline.refresh();
    const line = this.inline.shown?.range.end.line ?? 0;
    // The peek lists its locations, which makes a table of contents of the script's steps.
    const steps = this.inline.text
      .split("\n")
      .flatMap((text, index) => (index === 0 || /^-- \d+\. /.test(text) ? [index] : []))
      .map((index) => new vscode.Location(this.inline.uri, new vscode.Position(index, 0)));
    const anchor = new vscode.Position(line, 0);
    await vscode.commands.executeCommand("editor.action.peekLocations", model, anchor, steps);
  }

  async pickSet(uri?: vscode.Uri): Promise<void> {
    const script = await this.meant(uri);
    const { sets = [], setCount = 0 } = script.shown ?? {};
    if (sets.length === 0) {
      void vscode.window.showInformationMessage("No sets of this model are known before it runs.");
      return;
    }
    const items = [
      { label: "All sets", description: counted(setCount, "set"), index: undefined },
      ...sets.map(({ label, index }) => ({ label: plain(label), index })),
    ];
    const chosen = await vscode.window.showQuickPick(items, { placeHolder: "The set to preview" });
    if (!chosen) return;
    script.setIndex = chosen.index;
    await script.refresh();
  }

  async toggleAdapter(uri?: vscode.Uri): Promise<void> {
    const script = await this.meant(uri);
    script.adapter = !script.adapter;
    await script.refresh();
  }

  private scriptAt(uri: vscode.Uri): Script {
    return uri.path === this.inline.uri.path ? this.inline : this.beside;
  }

  private async meant(uri?: vscode.Uri): Promise<Script> {
    if (uri?.scheme === SCHEME) return this.scriptAt(uri);
    if (this.documents.model) await this.open(this.documents.model);
    return this.beside;
  }

  private follow(model?: vscode.Uri): void {
    if (String(model) === String(this.beside.model)) return;
    const top = this.beside.editors[0]?.visibleRanges[0]?.start.line ?? 0;
    this.topLines.set(String(this.beside.model), top);
    this.pendingTopLine = this.beside.editors[0] && (this.topLines.get(String(model)) ?? 0);
    this.beside.model = model;
    this.beside.node = undefined;
  }

  private refresh(): void {
    if (this.beside.editors.length > 0) this.follow(this.documents.model);
    for (const script of [this.beside, this.inline]) {
      if (script.editors.length > 0) void script.refresh();
    }
  }

  private restoreScroll(document: vscode.TextDocument): void {
    const line = this.pendingTopLine;
    if (line === undefined || document.uri.toString() !== this.beside.uri.toString()) return;
    this.pendingTopLine = undefined;
    // With the first line at the very top, the lenses above it would be out of sight.
    const { AtTop, InCenter } = vscode.TextEditorRevealType;
    for (const editor of this.beside.editors) {
      editor.revealRange(new vscode.Range(line, 0, line, 0), line === 0 ? InCenter : AtTop);
    }
  }

  private repaint(script: Script): void {
    this.textChanged.fire(script.uri);
    const mark = () => {
      this.lensesChanged.fire();
      for (const editor of script.editors) {
        const whole = new vscode.Range(0, 0, editor.document.lineCount, 0);
        editor.setDecorations(this.faded, script.problem && script.shown ? [whole] : []);
      }
    };
    clearTimeout(this.fading.get(script));
    if (script.problem && script.shown) this.fading.set(script, setTimeout(mark, FADE_DELAY_MS));
    else mark();
  }
}

/** Keeps `$(name)` in a user's text from becoming an icon. */
function plain(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

function lensesOf({ uri, model, shown, problem, adapter, setIndex }: Script): vscode.CodeLens[] {
  const lens = (title: string, command: string) =>
    new vscode.CodeLens(new vscode.Range(0, 0, 0, 0), { title, command, arguments: [uri] });
  if (!model) return [];
  const lenses = [];
  if (problem && shown) {
    const title = `$(warning)\u00a0Out of date: ${plain(problem.replace(/\n.*/s, ""))}`;
    lenses.push(lens(title, "workbench.actions.view.problems"));
  }
  if (shown?.sets.length) {
    const label = shown.sets.find((set) => set.index === setIndex)?.label;
    const title = `$(list-selection)\u00a0${plain(label ?? counted(shown.setCount, "set"))}`;
    lenses.push(lens(title, "dbt-fanout.pickSet"));
  }
  const other = adapter ? "Back to dbt-fanout's script" : "Python adapter's script";
  return [...lenses, lens(`$(arrow-swap)\u00a0${other}`, "dbt-fanout.toggleAdapter")];
}
