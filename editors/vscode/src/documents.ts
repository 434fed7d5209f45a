// Which files belong to a dbt project, and which of them the user is working on.

import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Preview } from "../common/protocol.ts";
import { type Server, settings } from "./server.ts";

const PROJECT_FILE = "dbt_project.yml";

export function setContext(key: string, value: unknown): void {
  void vscode.commands.executeCommand("setContext", `dbt-fanout.${key}`, value);
}

/** A key for `resourcePath in …`, which in a remote window is spelt as in the URI. */
export function resourcePaths(uri: vscode.Uri): string[] {
  return [uri.fsPath, uri.path];
}

function rootOf(file: string): string | undefined {
  const parent = path.dirname(file);
  if (parent === file) return undefined;
  return existsSync(path.join(parent, PROJECT_FILE)) ? parent : rootOf(parent);
}

export class Documents {
  /** The last file of a project to have had the focus, and the last that is a model. */
  file?: vscode.Uri;
  model?: vscode.Uri;
  readonly changed = new vscode.EventEmitter<void>();
  private readonly models = new Set<string>();
  /** A change of language opens a document anew, and the user's own choice must then stand. */
  private readonly seen = new WeakSet<vscode.TextDocument>();

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
  ) {
    const projects = vscode.workspace.createFileSystemWatcher(`**/${PROJECT_FILE}`, false, true);
    context.subscriptions.push(
      projects,
      projects.onDidCreate(() => this.discover()),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.discover()),
      vscode.workspace.onDidOpenTextDocument((document) => this.adopt(document)),
      vscode.window.onDidChangeActiveTextEditor(() => this.follow()),
      // A file that was just created is a model only once the server has read it.
      server.checked.event(
        () => this.active()?.toString() !== this.model?.toString() && this.follow(),
      ),
    );
  }

  async discover(): Promise<void> {
    for (const document of vscode.workspace.textDocuments) this.adopt(document);
    void this.follow();
    const excluded = "**/{node_modules,dbt_packages,site-packages}/**";
    const [found] = await vscode.workspace.findFiles(`**/${PROJECT_FILE}`, excluded, 1);
    if (!found) return;
    this.file ??= found;
    this.wake();
    this.changed.fire();
  }

  /** What a command without a file is about. With the focus on another file it is nothing. */
  current(): vscode.Uri | undefined {
    const uri = vscode.window.activeTextEditor?.document.uri;
    if (uri?.scheme === "file") return uri;
    const isVisible = vscode.window.visibleTextEditors.some(
      (editor) => editor.document.uri.toString() === this.model?.toString(),
    );
    return isVisible ? this.model : undefined;
  }

  private active(): vscode.Uri | undefined {
    const uri = vscode.window.activeTextEditor?.document.uri;
    return uri?.scheme === "file" && rootOf(uri.fsPath) ? uri : undefined;
  }

  private wake(): void {
    setContext("hasProject", true);
    this.server.ensureStarted();
  }

  private adopt(document: vscode.TextDocument): void {
    const { uri, languageId } = document;
    const isCandidate = uri.scheme === "file" && /\.(sql|ya?ml)$/i.test(uri.path);
    const root = isCandidate && !this.seen.has(document) && rootOf(uri.fsPath);
    if (!root) return;
    this.seen.add(document);
    this.wake();
    const isHidden = /(^|[\\/])\./.test(path.relative(root, uri.fsPath));
    // Red Hat's extension would stop checking a file that is no longer plain YAML.
    const isYaml = languageId === "yaml" && !vscode.extensions.getExtension("redhat.vscode-yaml");
    if (settings().get("setLanguage") && !isHidden && (languageId === "sql" || isYaml)) {
      void vscode.languages.setTextDocumentLanguage(document, `dbt-${languageId}`);
    }
  }

  private async follow(): Promise<void> {
    const uri = this.active();
    if (!uri) return;
    this.file = uri;
    const answer = this.server.ask<Pick<Preview, "name">>("compile", uri);
    const isModel = await answer.then(Boolean, () => false);
    for (const key of resourcePaths(uri)) isModel ? this.models.add(key) : this.models.delete(key);
    setContext("models", [...this.models]);
    if (this.file !== uri) return;
    if (isModel) this.model = uri;
    this.changed.fire();
  }
}
