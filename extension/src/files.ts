import * as vscode from "vscode";

const TRAINING_IMPORT = /^[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. \t]+,[ \t]*)*)(?:torch|lightning|pytorch_lightning|transformers|accelerate|trl)\b/m;

export function isPythonFile(document: vscode.TextDocument): boolean {
  return document.languageId === "python" && document.uri.scheme === "file";
}

export function usesTorch(document: vscode.TextDocument): boolean {
  return isPythonFile(document) && TRAINING_IMPORT.test(document.getText());
}

/** Knows which file a command is meant for, also while a report or a diff has the focus. */
export class CurrentFile implements vscode.Disposable {
  private last: vscode.Uri | undefined;
  private readonly listener = vscode.window.onDidChangeActiveTextEditor(() => this.get());

  get(argument?: unknown): vscode.Uri | undefined {
    if (argument instanceof vscode.Uri) {
      return argument;
    }
    if (typeof argument === "string") {
      return vscode.Uri.parse(argument);
    }
    const documents = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors].flatMap(
      (editor) => (editor && isPythonFile(editor.document) ? [editor.document.uri] : []),
    );
    const stillShown = documents.find((uri) => uri.toString() === this.last?.toString());
    const isActive = documents[0] === vscode.window.activeTextEditor?.document.uri;
    return (this.last = (isActive ? documents[0] : (stillShown ?? documents[0])) ?? this.last);
  }

  dispose(): void {
    this.listener.dispose();
  }
}
