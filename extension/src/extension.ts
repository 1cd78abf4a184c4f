import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { Connection } from "./connection";
import { askForToken, chooseHardware, storedToken } from "./modal";
import { query } from "./queries";
import { OPEN_LINE, ReportPanel, openLine } from "./report";
import { STAGES, Stage, runStage, targetFile } from "./runs";
import { runSettings } from "./settings";

type FileCommand = (client: LanguageClient, file: vscode.Uri) => Promise<unknown>;

let connection: Connection | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Profine");
  const server = (connection = new Connection(log));
  const report = new ReportPanel();

  async function settingsFor(file: vscode.Uri): Promise<object> {
    return { ...(await runSettings(file)), modal_token: await storedToken(context.secrets) };
  }

  async function run(stage: Stage, client: LanguageClient, file: vscode.Uri): Promise<unknown> {
    const result = await runStage(client, stage, file, await settingsFor(file));
    await report.refresh(client, file);
    return result;
  }

  async function doctor(client: LanguageClient, file: vscode.Uri): Promise<void> {
    log.show(true);
    log.appendLine("Checking the set-up…");
    for (const check of await query<{ text: string }[]>(client, "doctor", file, await settingsFor(file))) {
      log.appendLine(`  ${check.text}`);
    }
  }

  async function restart(): Promise<void> {
    await server.stop();
    await server.client();
  }

  function onFile(name: string, command: FileCommand): vscode.Disposable {
    return vscode.commands.registerCommand(`profine.${name}`, async (argument: unknown) => {
      const file = targetFile(argument);
      if (!file) {
        void vscode.window.showInformationMessage("Open a PyTorch training script first.");
        return undefined;
      }
      return server
        .client()
        .then((client) => command(client, file))
        .catch(showFailure);
    });
  }

  context.subscriptions.push(
    log,
    server,
    ...STAGES.map((stage) => onFile(stage, (client, file) => run(stage, client, file))),
    onFile("showReport", (client, file) => report.show(client, file)),
    onFile("doctor", doctor),
    onFile("chooseHardware", chooseHardware),
    vscode.commands.registerCommand(OPEN_LINE, openLine),
    vscode.commands.registerCommand("profine.setModalToken", () => askForToken(context.secrets)),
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
