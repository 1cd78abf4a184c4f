import * as vscode from "vscode";

import { Connection } from "./connection";
import { STAGES, Stage, runStage, targetFile } from "./runs";

let connection: Connection | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Profine");
  const server = (connection = new Connection(log));

  async function run(stage: Stage, argument: unknown): Promise<unknown> {
    const file = targetFile(argument);
    if (!file) {
      void vscode.window.showInformationMessage("Open a PyTorch training script first.");
      return undefined;
    }
    return runStage(await server.client(), stage, file);
  }

  async function restart(): Promise<void> {
    await server.stop();
    await server.client();
  }

  context.subscriptions.push(
    log,
    server,
    ...STAGES.map((stage) =>
      vscode.commands.registerCommand(`profine.${stage}`, (argument: unknown) =>
        run(stage, argument).catch(showFailure),
      ),
    ),
    vscode.commands.registerCommand("profine.showOutput", () => {
      log.show(true);
    }),
    vscode.commands.registerCommand("profine.restartServer", () => restart().catch(showFailure)),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("profine.serverPath")) {
        restart().catch(showFailure);
      }
    }),
  );
  server.client().catch(showFailure);
}

export async function deactivate(): Promise<void> {
  await connection?.stop();
}

async function showFailure(error: unknown): Promise<void> {
  const message = error instanceof Error ? error.message : String(error);
  // VS Code would make a link of "[label](target)".
  const choice = await vscode.window.showErrorMessage(message.replaceAll("](", "]\u200b("), "Open Settings");
  if (choice) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "profine");
  }
}
