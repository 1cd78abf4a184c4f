import * as vscode from "vscode";

const RUN_SETTINGS = ["python", "args", "env", "cwd", "steps", "warmup", "timeout", "hardware", "budget"];

interface PythonExtension {
  environments?: { getActiveEnvironmentPath(resource: vscode.Uri): { path: string } };
}

/** The settings that the user has filled in. The server falls back on the project's own. */
export async function runSettings(file: vscode.Uri): Promise<Record<string, unknown>> {
  const configuration = vscode.workspace.getConfiguration("profine", file);
  const entries: [string, unknown][] = RUN_SETTINGS.map((name) => [name, configuration.get(name)]);
  entries.push(["max_cost", configuration.get("maxCost")]);
  entries.push(["preferred_python", await chosenInterpreter(file)]);
  return Object.fromEntries(entries.filter(([, value]) => isFilledIn(value)));
}

function isFilledIn(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : value !== undefined && value !== null && value !== "";
}

async function chosenInterpreter(file: vscode.Uri): Promise<string | undefined> {
  try {
    const python = await vscode.extensions.getExtension<PythonExtension>("ms-python.python")?.activate();
    return python?.environments?.getActiveEnvironmentPath(file).path;
  } catch {
    return undefined; // the Python extension reports its own failures
  }
}
