import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

const IS_WINDOWS = process.platform === "win32";
const PROGRAM = IS_WINDOWS ? "profine-ls.exe" : "profine-ls";
const SCRIPTS_FOLDER = IS_WINDOWS ? "Scripts" : "bin";

/** Finds the language server, and logs where it looked. Throws if there is none. */
export function locateServer(log: vscode.OutputChannel): string {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const configured = vscode.workspace.getConfiguration("profine").get<string>("serverPath");
  if (configured) {
    const expanded = configured
      .replace(/^~(?=[/\\])/, os.homedir())
      .replace("${workspaceFolder}", folders[0] ?? "");
    const program = [path.resolve(folders[0] ?? "", expanded), ...onPath(expanded)].find(isFile);
    if (!program) {
      throw new Error("The program named in profine.serverPath does not exist.");
    }
    log.appendLine(`Using the server from profine.serverPath: ${program}`);
    return program;
  }

  const inEnvironments = folders.flatMap((folder) =>
    [".venv", "venv"].map((name) => path.join(folder, name, SCRIPTS_FOLDER, PROGRAM)),
  );
  const candidates = [...inEnvironments, ...onPath(PROGRAM)];
  const program = candidates.find(isFile);
  if (!program) {
    log.appendLine(`Found no server. Looked at:\n${candidates.join("\n")}`);
    throw new Error(
      "Profine's language server was not found. Install it with `pip install .` in Profine's " +
        "checkout, and put profine-ls on the PATH or in profine.serverPath.",
    );
  }
  log.appendLine(`Found the server at ${program}`);
  return program;
}

function onPath(program: string): string[] {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  return folders.filter((folder) => path.isAbsolute(folder)).map((folder) => path.join(folder, program));
}

function isFile(candidate: string): boolean {
  try {
    return fs.statSync(candidate).isFile();
  } catch {
    return false;
  }
}
