import * as vscode from "vscode";

/** VS Code would make a link of "[label](target)" in a message or a prompt, even to a command. */
export function plainText(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export async function showFailure(error: unknown): Promise<void> {
  if (error instanceof vscode.CancellationError) {
    return;
  }
  const message = error instanceof Error ? error.message : String(error);
  if (await vscode.window.showErrorMessage(plainText(message), "Show Output")) {
    await vscode.commands.executeCommand("profine.showOutput");
  }
}

/** An answer, unless the user dismissed the question, which ends the whole command. */
export function answered<T>(answer: T | undefined): T {
  if (answer === undefined) {
    throw new vscode.CancellationError();
  }
  return answer;
}

/** The server checks this too. Here it only spares the user questions before a refusal. */
export async function requireTrust(): Promise<void> {
  if (vscode.workspace.isTrusted) {
    return;
  }
  const message = "Profine runs nothing in a workspace that you have not trusted.";
  if (await vscode.window.showWarningMessage(message, "Manage Trust")) {
    await vscode.commands.executeCommand("workbench.trust.manage");
  }
  throw new vscode.CancellationError();
}
