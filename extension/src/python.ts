import * as vscode from "vscode";

interface PythonExtension {
  environments?: { getActiveEnvironmentPath(resource?: vscode.Uri): { path: string } };
}

/** The interpreter that is chosen in the Python extension. */
export async function chosenInterpreter(file?: vscode.Uri): Promise<string | undefined> {
  if (!vscode.workspace.isTrusted) {
    return undefined;
  }
  try {
    const python = await vscode.extensions.getExtension<PythonExtension>("ms-python.python")?.activate();
    return python?.environments?.getActiveEnvironmentPath(file).path;
  } catch {
    return undefined; // the Python extension reports its own failures
  }
}
