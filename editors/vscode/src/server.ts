// The language server's process: finding it, starting it, and saying what to do when it is gone.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { Arguments, Location, Project, RunUpdate } from "../common/protocol.ts";

/** On shutdown the server cancels its jobs on BigQuery, which takes a few round trips. */
const SHUTDOWN_MS = 10_000;

export type State = "idle" | "untrusted" | "starting" | "running" | "missing" | "crashed";

export function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("dbt-fanout");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export async function reveal({ uri, range: { start } }: Location): Promise<void> {
  const target = vscode.Uri.parse(uri);
  const editors = vscode.window.visibleTextEditors;
  const editor =
    editors.find((it) => it.document.uri.toString() === target.toString()) ??
    editors.find((it) => it.document.uri.scheme === "file");
  const selection = new vscode.Range(start.line, start.character, start.line, start.character);
  await vscode.window.showTextDocument(target, { selection, viewColumn: editor?.viewColumn });
}

class Client extends lsp.LanguageClient {
  /** We register the commands ourselves, so that they can explain a server that is down. */
  override registerFeature(feature: lsp.StaticFeature | lsp.DynamicFeature<unknown>): void {
    const method = "registrationType" in feature && feature.registrationType.method;
    if (method !== lsp.ExecuteCommandRequest.method) super.registerFeature(feature);
  }
}

export class Server {
  state: State = "idle";
  readonly log = vscode.window.createOutputChannel("dbt-fanout", { log: true });
  readonly stateChanged = new vscode.EventEmitter<State>();
  readonly checked = new vscode.EventEmitter<Project>();
  readonly ran = new vscode.EventEmitter<RunUpdate>();
  private client?: Client;
  private starting: Promise<void> = Promise.resolve();
  private lastToken = 0;

  constructor(private readonly context: vscode.ExtensionContext) {
    const restartIfWanted = () => this.state !== "idle" && this.restart();
    context.subscriptions.push(
      this.log,
      vscode.workspace.onDidGrantWorkspaceTrust(restartIfWanted),
      vscode.workspace.onDidChangeConfiguration(
        (event) => event.affectsConfiguration("dbt-fanout.path") && restartIfWanted(),
      ),
    );
  }

  get commands(): string[] {
    return this.client?.initializeResult?.capabilities.executeCommandProvider?.commands ?? [];
  }

  ensureStarted(): void {
    if (this.state === "idle") void this.restart();
  }

  restart(): Promise<void> {
    this.enter(vscode.workspace.isTrusted ? "starting" : "untrusted");
    if (this.state === "starting") this.starting = this.starting.then(() => this.start());
    return this.starting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose(SHUTDOWN_MS).catch((error) => this.log.warn(messageOf(error)));
  }

  /** Whether it runs. If not, the user is told why. */
  async isReady(): Promise<boolean> {
    await this.starting;
    if (this.state !== "running") void this.explain();
    return this.state === "running";
  }

  /** One of the offline requests about a file. */
  async ask<T>(name: string, uri: vscode.Uri, choices: object = {}): Promise<T> {
    const client = await this.connected();
    const textDocument = { uri: uri.toString() };
    return client.sendRequest<T>(`dbt-fanout/${name}`, { textDocument, ...choices });
  }

  /** Without `onProgress`, VS Code shows the progress in a notification. */
  async execute<T>(
    name: string,
    argument: Arguments,
    onProgress?: (message: string) => void,
  ): Promise<T> {
    const client = await this.connected();
    const workDoneToken = onProgress && `vscode/${++this.lastToken}`;
    const listener = workDoneToken
      ? client.onProgress(lsp.WorkDoneProgress.type, workDoneToken, (progress) => {
          const message = progress.kind === "begin" ? progress.title : progress.message;
          if (message) onProgress(message);
        })
      : undefined;
    try {
      const params = { command: `dbt-fanout.${name}`, arguments: [argument], workDoneToken };
      return await client.sendRequest(lsp.ExecuteCommandRequest.type, params);
    } finally {
      listener?.dispose();
    }
  }

  private async connected(): Promise<Client> {
    await this.starting;
    if (!this.client || this.state !== "running") throw new Error("The server is not running.");
    return this.client;
  }

  private enter(state: State): void {
    this.state = state;
    this.stateChanged.fire(state);
  }

  private program(): string {
    const chosen = settings().get("path", "").trim();
    if (!chosen) {
      const suffix = process.platform === "win32" ? ".exe" : "";
      const bundled = this.context.asAbsolutePath(`dist/bin/dbt-fanout${suffix}`);
      return existsSync(bundled) ? bundled : "dbt-fanout";
    }
    if (path.basename(chosen) === chosen) return chosen;
    const folder = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
    const expanded = chosen.replace(/^~(?=[\\/])/, homedir).replace(/^\$\{workspaceFolder\}/, ".");
    return path.resolve(folder, expanded);
  }

  private async start(): Promise<void> {
    await this.stop();
    const command = this.program();
    try {
      const { stdout } = await promisify(execFile)(command, ["--version"]);
      this.log.info(`Starting ${stdout.trim()} from ${command}`);
    } catch (error) {
      this.log.error(messageOf(error));
      return this.fail("missing");
    }
    const client = new Client(
      "dbt-fanout",
      "dbt-fanout",
      { command, args: ["lsp"] },
      {
        // The server ignores those that belong to no project.
        documentSelector: [{ scheme: "file", pattern: "**/*.{sql,yml,yaml,csv,md}" }],
        initializationOptions: { plugin: true },
        synchronize: { configurationSection: "dbt-fanout" },
        outputChannel: this.log,
        revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
        errorHandler: {
          error: () => ({ action: lsp.ErrorAction.Continue, handled: true }),
          closed: () => {
            if (this.client === client) this.fail("crashed");
            return { action: lsp.CloseAction.DoNotRestart, handled: true };
          },
        },
      },
    );
    client.onNotification("dbt-fanout/checked", (it: Project) => this.checked.fire(it));
    client.onNotification("dbt-fanout/run", (it: RunUpdate) => this.ran.fire(it));
    client.onRequest(lsp.ShowMessageRequest.type, askModally);
    this.client = client;
    await client.start().then(
      () => this.enter("running"),
      () => this.state !== "crashed" && this.fail("crashed"),
    );
  }

  private fail(state: "missing" | "crashed"): void {
    this.enter(state);
    void this.explain();
  }

  private async explain(): Promise<void> {
    const offer = async (message: string, choices: Record<string, [string, ...string[]]>) => {
      const choice = await vscode.window.showErrorMessage(message, ...Object.keys(choices));
      const command = choice && choices[choice];
      if (command) await vscode.commands.executeCommand(...command);
    };
    switch (this.state) {
      case "untrusted":
        return offer("dbt-fanout runs nothing until you trust this workspace.", {
          "Manage Workspace Trust": ["workbench.trust.manage"],
        });
      case "missing":
        return offer(
          `Cannot start "${this.program()}". Install dbt-fanout, or set dbt-fanout.path to where it is.`,
          {
            "Open Settings": ["workbench.action.openSettings", "dbt-fanout.path"],
            "Try Again": ["dbt-fanout.restart"],
          },
        );
      case "crashed":
        return offer("The dbt-fanout server stopped unexpectedly. Its log may say why.", {
          Restart: ["dbt-fanout.restart"],
          "Show Log": ["dbt-fanout.showLog"],
        });
      default:
        return offer("Open a dbt project first: a folder with a dbt_project.yml.", {});
    }
  }
}

/** The server asks before it replaces a table. A toast would be too easy to miss. */
async function askModally({
  message,
  actions = [],
}: lsp.ShowMessageRequestParams): Promise<lsp.MessageActionItem | null> {
  const items = actions.map(({ title }) => ({ title, isCloseAffordance: title === "Cancel" }));
  const chosen = await vscode.window.showWarningMessage(message, { modal: true }, ...items);
  return actions.find((action) => action.title === chosen?.title) ?? null;
}
