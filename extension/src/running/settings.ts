import * as vscode from "vscode";

import { chosenInterpreter } from "../python";
import { Options } from "../server/protocol";

const RUN_SETTINGS = ["python", "args", "env", "cwd", "steps", "warmup", "timeout", "hardware", "budget"];

/** The settings that the user has filled in. The server falls back on the project's own. */
export async function runSettings(file: vscode.Uri): Promise<Options> {
  const configuration = vscode.workspace.getConfiguration("profine", file);
  const entries: [string, unknown][] = RUN_SETTINGS.map((name) => [name, configuration.get(name)]);
  entries.push(["max_cost", configuration.get("maxCost")]);
  entries.push(["preferred_python", await chosenInterpreter(file)]);
  return filledIn(Object.fromEntries(entries));
}

export function filledIn(options: Options): Options {
  const isEmpty = (value: unknown): boolean =>
    value === undefined || value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);
  return Object.fromEntries(Object.entries(options).filter(([, value]) => !isEmpty(value)));
}
