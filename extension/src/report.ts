import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { query } from "./queries";

export const OPEN_LINE = "profine.openLine";

/** The server's report page. It runs no scripts, and its links can only open a line. */
export class ReportPanel {
  private panel: vscode.WebviewPanel | undefined;

  async show(client: LanguageClient, file: vscode.Uri): Promise<void> {
    const { html } = await query<{ html: string }>(client, "report", file);
    const panel = (this.panel ??= this.create());
    panel.webview.html = html;
    panel.reveal();
  }

  async refresh(client: LanguageClient, file: vscode.Uri): Promise<void> {
    const page = this.panel && (await query<{ html: string }>(client, "report", file).catch(() => undefined));
    if (this.panel && page) {
      this.panel.webview.html = page.html;
    }
  }

  private create(): vscode.WebviewPanel {
    const options = { enableCommandUris: [OPEN_LINE], enableFindWidget: true, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel("profine.report", "Profine Report", vscode.ViewColumn.Beside, options);
    panel.onDidDispose(() => (this.panel = undefined));
    return panel;
  }
}

export async function openLine(uri: string, line: number): Promise<void> {
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection, viewColumn: vscode.ViewColumn.One });
}
