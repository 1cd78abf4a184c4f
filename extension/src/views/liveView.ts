import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { OPEN_LINE, Options, ask } from "../server/protocol";

const REFRESH_MS = 3000;
const WAITING = "<p>No training of this script is being watched. Profine: Run and Watch Training starts one.</p>";

/** The page of a watched training, wherever it was started. It is fetched only while it is seen. */
export class LiveView {
  private panel: vscode.WebviewPanel | undefined;

  constructor(private readonly connect: () => Promise<LanguageClient>) {}

  show(file: vscode.Uri, options: Options): void {
    this.panel?.dispose();
    const place = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const rights = { enableCommandUris: [OPEN_LINE], localResourceRoots: [] };
    const panel = (this.panel = vscode.window.createWebviewPanel("profine.live", "Profine Live", place, rights));
    panel.onDidDispose(() => (this.panel = this.panel === panel ? undefined : this.panel));
    void this.follow(panel, file, options);
  }

  private async follow(panel: vscode.WebviewPanel, file: vscode.Uri, options: Options): Promise<void> {
    while (this.panel === panel) {
      const asking = panel.visible && this.connect().then((client) => ask<{ html: string | null }>(client, "live", file, options));
      // While the server restarts, the last page stays.
      const page = asking && (await asking.catch(() => undefined));
      if (page && this.panel === panel) {
        panel.webview.html = page.html ?? WAITING;
      }
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
  }
}
