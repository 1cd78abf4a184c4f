import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { isNotebook } from "../files";
import { OPEN_LINE, Options, ask, serverCommand } from "../server/protocol";

/** The server's pages. They run no scripts, and their links can only open a line or benchmark. */
export class ReportPanel {
  private panel: vscode.WebviewPanel | undefined;
  private followsLatest = false;

  async show(client: LanguageClient, page: "report" | "compare", file: vscode.Uri, options: Options): Promise<void> {
    const { html } = await ask<{ html: string }>(client, page, file, options);
    // A new panel, since a webview would keep the last page's scroll position.
    const earlier = this.panel;
    this.panel = this.create(earlier?.viewColumn ?? vscode.ViewColumn.Beside);
    this.panel.webview.html = html;
    this.followsLatest = page === "report";
    earlier?.dispose();
  }

  async refresh(client: LanguageClient, file: vscode.Uri, options: Options): Promise<void> {
    if (!this.panel || !this.followsLatest) {
      return;
    }
    const panel = this.panel;
    const page = await ask<{ html: string }>(client, "report", file, options).catch(() => undefined);
    if (page && this.panel === panel) {
      panel.webview.html = page.html;
    }
  }

  private create(column: vscode.ViewColumn): vscode.WebviewPanel {
    const enableCommandUris = [OPEN_LINE, serverCommand("benchmarkRuns")];
    const options = { enableCommandUris, enableFindWidget: true, localResourceRoots: [] };
    const panel = vscode.window.createWebviewPanel("profine.report", "Profine Report", column, options);
    panel.onDidDispose(() => (this.panel = this.panel === panel ? undefined : this.panel));
    return panel;
  }
}

/** If `profiled` names a run, the line is as that run saw it, and may have moved or gone. */
export async function openLine(
  client: LanguageClient | undefined,
  uri: string,
  given: number,
  profiled?: Options,
): Promise<void> {
  const file = vscode.Uri.parse(uri);
  const today = profiled ? client && (await ask<number | null>(client, "locate", file, profiled)) : given;
  if (!today) {
    void vscode.window.showInformationMessage("That line is no longer in the code.");
    return;
  }
  const [document, line] = await shownAt(client, file, today);
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.window.showTextDocument(document, { selection, viewColumn: vscode.ViewColumn.One });
}

/** The server numbers a notebook's lines through all of its cells. */
async function shownAt(client: LanguageClient | undefined, file: vscode.Uri, line: number): Promise<[vscode.Uri, number]> {
  if (!client || !isNotebook(file)) {
    return [file, line];
  }
  const notebook = await vscode.workspace.openNotebookDocument(file);
  const place = await ask<{ cell: number; line: number } | null>(client, "cell", file, { line });
  return [notebook.cellAt((place?.cell ?? 1) - 1).document.uri, place?.line ?? 1];
}
