import * as vscode from "vscode";

const EXAMPLE = "starved_cnn.py";

/** Opens a copy in a project of its own, so that its runs leave nothing in the workspace. */
export async function openExample(context: vscode.ExtensionContext): Promise<void> {
  const folder = vscode.Uri.joinPath(vscode.Uri.file(context.globalStorageUri.fsPath), "example");
  const copy = vscode.Uri.joinPath(folder, EXAMPLE);
  await vscode.workspace.fs.writeFile(vscode.Uri.joinPath(folder, "pyproject.toml"), new Uint8Array());
  try {
    await vscode.workspace.fs.stat(copy);
  } catch {
    await vscode.workspace.fs.copy(vscode.Uri.joinPath(context.extensionUri, "examples", EXAMPLE), copy);
  }
  const document = await vscode.workspace.openTextDocument(copy);
  const loop = document.positionAt(document.getText().indexOf("for step"));
  const selection = new vscode.Range(loop, loop);
  await vscode.window.showTextDocument(document, { selection, viewColumn: vscode.ViewColumn.Beside });
}
