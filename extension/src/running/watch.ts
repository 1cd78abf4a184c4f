import * as path from "node:path";
import * as vscode from "vscode";
import { Executable } from "vscode-languageclient/node";

import { Options } from "../server/protocol";

interface Start {
  script: string;
  args?: string[];
  cwd?: string;
  module?: boolean;
  python?: string;
  preferred_python?: string;
  env?: Record<string, string>;
  local_env?: Record<string, string>;
}

/** Runs the real training as a task, so that it has a terminal and outlives the server. */
export async function startWatching(profine: Executable | undefined, root: vscode.Uri, options: Options): Promise<void> {
  if (!profine) {
    throw new Error("There is no profine command beside the language server.");
  }
  const start = options as unknown as Start;
  const flags = Object.entries({ root: root.fsPath, python: start.python, "preferred-python": start.preferred_python });
  const words = [
    ...(profine.args ?? []),
    ...["watch", path.join(root.fsPath, start.script), `--output=${path.join(root.fsPath, "profine_output")}`],
    ...flags.flatMap(([name, value]) => (value ? [`--${name}=${value}`] : [])),
    ...(start.module ? ["--module"] : []),
    ...(start.args ? ["--", ...start.args] : []),
  ];
  const where = { cwd: path.resolve(root.fsPath, start.cwd ?? "."), env: { ...start.local_env, ...start.env } };
  const execution = new vscode.ProcessExecution(profine.command, words, where);
  const scope = vscode.workspace.getWorkspaceFolder(root) ?? vscode.TaskScope.Workspace;
  const definition = { type: "profine", script: start.script };
  const task = new vscode.Task(definition, scope, `Watch ${start.script}`, "Profine", execution, []);
  task.presentationOptions = { echo: false, showReuseMessage: false };
  await vscode.tasks.executeTask(task);
}
