import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, WorkDoneProgress } from "vscode-languageclient/node";

export const STAGES = ["profile", "benchmark", "optimize"] as const;
export type Stage = (typeof STAGES)[number];

export function serverCommand(stage: Stage): string {
  return `profine.server.${stage}`;
}

/** The file that a command is meant for: the one it was given, or the active Python file. */
export function targetFile(argument: unknown): vscode.Uri | undefined {
  if (argument instanceof vscode.Uri) {
    return argument;
  }
  if (typeof argument === "string") {
    return vscode.Uri.parse(argument);
  }
  // The output panel counts as the active editor while it has the focus.
  const editors = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors];
  return editors.find((editor) => editor?.document.languageId === "python")?.document.uri;
}

/** Runs a stage under a notification with Cancel. The server shows the result itself. */
export async function runStage(client: LanguageClient, stage: Stage, file: vscode.Uri, settings: object): Promise<unknown> {
  const options = { location: vscode.ProgressLocation.Notification, title: "Profine", cancellable: true };
  return vscode.window.withProgress(options, async (progress, cancellation) => {
    const workDoneToken = randomUUID();
    const reports = client.onProgress(WorkDoneProgress.type, workDoneToken, (report) => {
      progress.report({ message: report.message });
    });
    const parameters = {
      command: serverCommand(stage),
      arguments: [client.code2ProtocolConverter.asUri(file), settings],
      workDoneToken,
    };
    try {
      return (await client.sendRequest(ExecuteCommandRequest.type, parameters, cancellation)) as unknown;
    } catch (error) {
      if (cancellation.isCancellationRequested) {
        return undefined;
      }
      throw error;
    } finally {
      reports.dispose();
    }
  });
}
