import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { ErrorCodes, LanguageClient, ResponseError, WorkDoneProgress } from "vscode-languageclient/node";

import { Options, ask } from "../server/protocol";

const SERVER_GONE: number[] = [ErrorCodes.PendingResponseRejected, ErrorCodes.ConnectionInactive];

/** Runs a long command under a notification with Cancel. The server shows the result itself. */
export async function runWithProgress(
  client: LanguageClient,
  name: string,
  file: vscode.Uri,
  options: Options,
): Promise<unknown> {
  const display = { location: vscode.ProgressLocation.Notification, title: "Profine", cancellable: true };
  return vscode.window.withProgress(display, async (progress, cancellation) => {
    const workDoneToken = randomUUID();
    const reports = client.onProgress(WorkDoneProgress.type, workDoneToken, (report) => {
      progress.report({ message: report.message });
    });
    try {
      return await ask(client, name, file, options, { workDoneToken, cancellation });
    } catch (error) {
      if (cancellation.isCancellationRequested) {
        return undefined;
      }
      const isGone = error instanceof ResponseError && SERVER_GONE.includes(error.code);
      throw isGone ? new Error("Profine's server stopped, and the run ended with it. Start the run again.") : error;
    } finally {
      reports.dispose();
    }
  });
}
