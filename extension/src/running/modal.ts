import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

import { answered } from "../messages";
import { ask } from "../server/protocol";

const TOKEN_KEY = "profine.modalToken";

export interface ModalToken {
  id: string;
  secret: string;
}

interface Preset {
  name: string;
  description: string;
}

export async function storedToken(secrets: vscode.SecretStorage): Promise<ModalToken | undefined> {
  const stored = await secrets.get(TOKEN_KEY);
  return stored ? (JSON.parse(stored) as ModalToken) : undefined;
}

export async function askForToken(secrets: vscode.SecretStorage): Promise<void> {
  const box = { title: "Modal token", ignoreFocusOut: true };
  const prompt = "The token's id. Leave it empty to use Modal's own configuration.";
  const id = (await vscode.window.showInputBox({ ...box, prompt, placeHolder: "ak-…" }))?.trim();
  if (!id) {
    await (id === "" ? secrets.delete(TOKEN_KEY) : undefined);
    return;
  }
  const secret = await vscode.window.showInputBox({ ...box, prompt: "The token's secret.", password: true });
  if (secret) {
    await secrets.store(TOKEN_KEY, JSON.stringify({ id, secret: secret.trim() }));
  }
}

export async function pickHardware(client: LanguageClient, file: vscode.Uri): Promise<string> {
  const presets = await ask<Preset[]>(client, "hardware", file);
  const items = presets.map(({ name, description }) => ({ label: name, description }));
  const options = { title: "Where should scripts run?", ignoreFocusOut: true };
  return answered(await vscode.window.showQuickPick(items, options)).label;
}

/** As a setting, which overrides the project's own. */
export async function chooseHardware(client: LanguageClient, file: vscode.Uri): Promise<void> {
  // Without a folder there are no workspace settings.
  const isGlobal = vscode.workspace.workspaceFolders === undefined;
  const hardware = await pickHardware(client, file);
  await vscode.workspace.getConfiguration("profine", file).update("hardware", hardware, isGlobal);
}
