// A page in VS Code's panel. Its script is webview/<name>.ts.

import * as vscode from "vscode";
import type { FromView } from "../../common/messages.ts";
import { reveal } from "../server.ts";

export class Panel<Message> {
  private view?: vscode.WebviewView;
  private readonly id: string;

  /** `onMessage` gets `ready` whenever the page comes into sight, and needs all its data. */
  constructor(
    context: vscode.ExtensionContext,
    name: string,
    onMessage: (message: FromView) => unknown,
  ) {
    this.id = `dbt-fanout.${name}View`;
    const files = vscode.Uri.joinPath(context.extensionUri, "dist", "views");
    const resolveWebviewView = (view: vscode.WebviewView) => {
      view.webview.options = { enableScripts: true, localResourceRoots: [files] };
      view.webview.html = page(view.webview, files, name);
      view.webview.onDidReceiveMessage((message: FromView) => {
        if (message.type === "ready") this.view = view;
        if (message.type === "open") return reveal(message.location);
        if (message.type === "copy") return vscode.env.clipboard.writeText(message.text);
        if (message.type === "browse") return browse(message.link);
        return onMessage(message);
      });
      view.onDidChangeVisibility(() => this.isVisible && onMessage({ type: "ready" }));
      view.onDidDispose(() => {
        this.view = undefined;
      });
    };
    const options = { webviewOptions: { retainContextWhenHidden: true } };
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(this.id, { resolveWebviewView }, options),
    );
  }

  get isVisible(): boolean {
    return this.view?.visible ?? false;
  }

  post(message: Message): void {
    if (this.isVisible) void this.view?.webview.postMessage(message);
  }

  async show(preserveFocus: boolean): Promise<void> {
    await vscode.commands.executeCommand(`${this.id}.focus`, { preserveFocus });
  }
}

async function browse(link: string): Promise<void> {
  const uri = vscode.Uri.parse(link, true);
  if (uri.scheme === "https") await vscode.env.openExternal(uri);
}

function page(webview: vscode.Webview, files: vscode.Uri, name: string): string {
  const url = (file: string) => webview.asWebviewUri(vscode.Uri.joinPath(files, file));
  const source = webview.cspSource;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${source}; script-src ${source}">
<link rel="stylesheet" href="${url("views.css")}">
</head>
<body data-view="${name}"><script src="${url(`${name}.js`)}"></script></body>
</html>`;
}
