import * as path from "node:path";
import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { isNotebook } from "../files";
import { answered, plainText } from "../messages";
import { Options, ask } from "../server/protocol";
import { readEnvFile } from "./envFile";
import { Launch, joinArguments, matchingLaunches, splitArguments } from "./launch";
import { pickHardware } from "./modal";
import { filledIn, runSettings } from "./settings";

interface Script {
  path: string;
  uri: string;
  /** The keys that `[tool.profine]` sets for it. */
  settings: string[];
  /** The folder that it starts in, relative to the project's, unless the editor names another. */
  cwd: string;
}

interface Scripts {
  root: string;
  scripts: Script[];
}

interface Chosen {
  root: vscode.Uri;
  options: Options;
  /** Whether no setting decides this option. */
  isOpen: (key: string) => boolean;
}

/**
 * Asks once for what no setting says, and remembers it for the workspace. The editor's settings
 * come first, then the project's, then the user's answers, then launch.json.
 */
export class Choices {
  constructor(
    private readonly memory: vscode.Memento,
    private readonly log: vscode.OutputChannel,
  ) {}

  rememberedScript(file: vscode.Uri): string | undefined {
    return this.memory.get(`script:${file.toString()}`);
  }

  /** Everything that the server needs to run a file's entry script. */
  async forRun(client: LanguageClient, file: vscode.Uri, askAgain = false): Promise<Options> {
    const { options, isOpen } = await this.forThisMachine(client, file, askAgain);
    const hardware = isOpen("hardware") ? { hardware: await this.hardware(client, file, askAgain) } : {};
    const fixed = ["args", "hardware"].filter((key) => !isOpen(key));
    if (askAgain && fixed.length) {
      void vscode.window.showInformationMessage(`Your settings or pyproject.toml decide ${fixed.join(" and ")}.`);
    }
    return { ...hardware, ...options };
  }

  /** The same without the hardware. */
  async forThisMachine(client: LanguageClient, file: vscode.Uri, askAgain = false): Promise<Chosen> {
    const { root, scripts } = await ask<Scripts>(client, "scripts", file);
    const script = await this.script(file, scripts, askAgain);
    const settings = await runSettings(file);
    const isOpen = (key: string): boolean => !(key in settings) && !script.settings.includes(key);

    const launch = await this.launch(script, vscode.Uri.parse(root), askAgain);
    const launched = script.settings.includes("env") ? undefined : launch;
    const env = { ...launched?.env, ...(settings.env as object | undefined) };
    const cwd = (settings.cwd as string | undefined) ?? (isOpen("cwd") ? launch?.cwd : undefined) ?? script.cwd;
    const folder = path.join(path.basename(vscode.Uri.parse(root).fsPath), cwd, path.sep);
    const chosen = filledIn({
      // Such a file holds secrets, so its variables stay on this machine.
      local_env: launched && this.fromEnvFile(launched),
      args: isOpen("args") && !isNotebook(vscode.Uri.parse(script.uri)) ? await this.arguments(script, launch, folder, askAgain) : undefined,
      cwd: isOpen("cwd") ? launch?.cwd : undefined,
      module: isOpen("module") && launch?.module ? true : undefined,
    });
    return { root: vscode.Uri.parse(root), options: { ...chosen, ...settings, env, script: script.path }, isOpen };
  }

  /** A module's arguments come from the last profile, so only the hardware may be open. */
  async forModule(client: LanguageClient, file: vscode.Uri): Promise<Options> {
    const { scripts } = await ask<Scripts>(client, "scripts", file);
    const settings = await runSettings(file);
    const isSet = "hardware" in settings || scripts.some((script) => script.settings.includes("hardware"));
    return isSet ? settings : { ...settings, hardware: await this.hardware(client, file, false) };
  }

  private async script(file: vscode.Uri, scripts: Script[], askAgain: boolean): Promise<Script> {
    const known = askAgain ? undefined : scripts.find((script) => script.path === this.rememberedScript(file));
    const only = scripts.length === 1 ? scripts[0] : undefined;
    if (known ?? only) {
      return answered(known ?? only);
    }
    const items = scripts.map((script) => ({ label: script.path, script }));
    const title = "Which script should run for this file?";
    const { script } = answered(await vscode.window.showQuickPick(items, { title, ignoreFocusOut: true }));
    await this.memory.update(`script:${file.toString()}`, script.path);
    return script;
  }

  private async launch(script: Script, root: vscode.Uri, askAgain: boolean): Promise<Launch | undefined> {
    const file = vscode.Uri.parse(script.uri);
    const workspaceFolder = (vscode.workspace.getWorkspaceFolder(file)?.uri ?? root).fsPath;
    const configurations = vscode.workspace.getConfiguration("launch", file).get("configurations");
    const launches = matchingLaunches(configurations, { script: file.fsPath, root: root.fsPath, workspaceFolder });
    const key = `launch:${file.toString()}`;
    let launch = launches.find(({ name }) => launches.length === 1 || (!askAgain && name === this.memory.get(key)));
    if (!launch && launches.length) {
      const items = launches.map((entry) => ({ label: entry.name, description: entry.args?.join(" "), entry }));
      const title = "Which entry of launch.json should apply?";
      launch = answered(await vscode.window.showQuickPick(items, { title, ignoreFocusOut: true })).entry;
      await this.memory.update(key, launch.name);
      await this.memory.update(argumentsKey(script), undefined);
    }
    if (launch) {
      this.log.appendLine(`Using "${launch.name}" from launch.json.`);
    }
    return launch;
  }

  private fromEnvFile({ envFile }: Launch): Record<string, string> {
    const variables = envFile === undefined ? {} : readEnvFile(envFile);
    if (!variables) {
      this.log.appendLine(`Its envFile ${String(envFile)} does not exist.`); // the debugger goes on too
    }
    return variables ?? {};
  }

  private async arguments(script: Script, launch: Launch | undefined, folder: string, askAgain: boolean): Promise<string[]> {
    const known = this.memory.get<string[]>(argumentsKey(script)) ?? launch?.args;
    if (known && !askAgain) {
      return known;
    }
    const line = await vscode.window.showInputBox({
      title: `Arguments for ${script.path}`,
      prompt: plainText(`It starts in ${folder}. Leave this empty for none. Profine: Change Run Options asks again.`),
      value: joinArguments(known ?? []),
      ignoreFocusOut: true,
      validateInput: problemWith,
    });
    const words = splitArguments(answered(line));
    // An answer that only repeats launch.json must not hide later changes to that file.
    const repeats = launch?.args && joinArguments(launch.args) === joinArguments(words);
    await this.memory.update(argumentsKey(script), repeats ? undefined : words);
    return words;
  }

  private async hardware(client: LanguageClient, file: vscode.Uri, askAgain: boolean): Promise<string> {
    const known = this.memory.get<string>("hardware");
    const hardware = known !== undefined && !askAgain ? known : await pickHardware(client, file);
    await this.memory.update("hardware", hardware);
    return hardware;
  }
}

function argumentsKey(script: Script): string {
  return `args:${vscode.Uri.parse(script.uri).toString()}`;
}

function problemWith(line: string): string | undefined {
  try {
    splitArguments(line);
    return undefined;
  } catch {
    return "A quote is not closed, or the line ends in a backslash.";
  }
}
