import * as vscode from "vscode";

const TRAINING_IMPORT = /^[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. \t]+,[ \t]*)*)(?:torch|lightning|pytorch_lightning|transformers|accelerate|trl)\b/m;

export function isPythonFile(document: vscode.TextDocument): boolean {
  return document.languageId === "python" && fileOf(document.uri).scheme === "file";
}

export function isNotebook(file: vscode.Uri): boolean {
  return file.path.endsWith(".ipynb");
}

/** For a cell, its notebook. */
function fileOf(uri: vscode.Uri): vscode.Uri {
  const holdsIt = (notebook: vscode.NotebookDocument): boolean =>
    notebook.uri.path === uri.path && notebook.getCells().some((cell) => cell.document.uri.toString() === uri.toString());
  return vscode.workspace.notebookDocuments.find(holdsIt)?.uri ?? uri;
}

function fileIn(editor?: vscode.TextEditor | vscode.NotebookEditor): vscode.Uri[] {
  if (editor && "notebook" in editor) {
    return editor.notebook.uri.scheme === "file" && isNotebook(editor.notebook.uri) ? [editor.notebook.uri] : [];
  }
  return editor && isPythonFile(editor.document) ? [fileOf(editor.document.uri)] : [];
}

/** A tab is active before its editor has loaded. */
function fileInActiveTab(): vscode.Uri | undefined {
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  const uri = input instanceof vscode.TabInputText || input instanceof vscode.TabInputNotebook ? input.uri : undefined;
  return uri?.scheme === "file" && (uri.path.endsWith(".py") || isNotebook(uri)) ? uri : undefined;
}

export function usesTorch(document: vscode.TextDocument): boolean {
  return isPythonFile(document) && TRAINING_IMPORT.test(document.getText());
}

/** Knows which file a command is meant for, also while a report or a diff has the focus. */
export class CurrentFile implements vscode.Disposable {
  private last: vscode.Uri | undefined;
  private readonly listener = vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(() => this.get()),
    vscode.window.onDidChangeActiveNotebookEditor(() => this.get()),
  );

  get(argument?: unknown): vscode.Uri | undefined {
    if (argument instanceof vscode.Uri) {
      return fileOf(argument);
    }
    if (typeof argument === "string") {
      return fileOf(vscode.Uri.parse(argument));
    }
    const [active] = [vscode.window.activeNotebookEditor, vscode.window.activeTextEditor].flatMap(fileIn);
    const shown = [...vscode.window.visibleTextEditors, ...vscode.window.visibleNotebookEditors].flatMap(fileIn);
    const stillShown = shown.find((uri) => uri.toString() === this.last?.toString());
    return (this.last = fileInActiveTab() ?? active ?? stillShown ?? shown[0] ?? this.last);
  }

  dispose(): void {
    this.listener.dispose();
  }
}
