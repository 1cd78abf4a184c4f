import * as vscode from "vscode";

import { answered } from "../messages";
import { Options } from "../server/protocol";
import { editorModels } from "./editorModel";

const PROVIDERS = [
  { label: "anthropic", description: "Code goes to Anthropic" },
  { label: "openai", description: "Code goes to OpenAI" },
  { label: "local", description: "An OpenAI-compatible server of yours, such as llama.cpp" },
  { label: "command", description: "A coding agent of yours, through its command line" },
  { label: "none", description: "No LLM: code stays here" },
];

/** These settings have the machine's scope, so a workspace cannot set them. */
function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("profine.llm");
}

export function hasProvider(): boolean {
  return settings().get<string>("provider", "none") !== "none";
}

export async function llmOptions(secrets: vscode.SecretStorage): Promise<Options> {
  if (!hasProvider()) {
    return {};
  }
  const given = settings();
  const provider = given.get("provider", "");
  const llm = {
    provider,
    model: given.get("model"),
    base_url: given.get("baseUrl"),
    command: given.get("command"),
    samples: given.get("sendSamples"),
    prefs: given.get("preferences"),
    run_unseen: given.get("runUnseen"),
    api_key: await secrets.get(keyName(provider)),
  };
  return { llm, show_prompts: given.get("reviewRequests") };
}

/** The provider is set last, so that nothing is chosen if the user leaves halfway. */
export async function chooseProvider(secrets: vscode.SecretStorage): Promise<void> {
  const box = { ignoreFocusOut: true };
  const title = "Which LLM may Profine send your code to?";
  const own = (await editorModels()).map(({ name, id }) => ({
    label: name,
    description: "The editor's own model, which needs no key",
    model: id,
  }));
  const choices: (vscode.QuickPickItem & { model?: string })[] = [...own, ...PROVIDERS];
  const { label, model } = answered(await vscode.window.showQuickPick(choices, { ...box, title }));
  const provider = model ? "editor" : label;
  const isNew = provider !== settings().get("provider");
  let baseUrl = isNew ? undefined : settings().get<string>("baseUrl");
  if (provider === "local") {
    const question = { prompt: "The server's base URL.", value: baseUrl ?? "http://localhost:8080/v1" };
    baseUrl = answered(await vscode.window.showInputBox({ ...box, ...question })).trim();
  }
  if (provider === "command") {
    const prompt = "A command that reads a request on stdin and prints the reply, such as: claude -p";
    const question = { prompt, value: settings().get<string>("command") };
    await settings().update("command", answered(await vscode.window.showInputBox({ ...box, ...question })), true);
  }
  if (["anthropic", "openai", "local"].includes(provider)) {
    const prompt = "The API key, for secret storage. Leave it empty to use the environment's, or none.";
    const key = answered(await vscode.window.showInputBox({ ...box, prompt, password: true })).trim();
    await (key ? secrets.store(keyName(provider), key) : secrets.delete(keyName(provider)));
  }
  // One provider's address must not receive another's key.
  await settings().update("baseUrl", baseUrl, true);
  await ((isNew || model) && settings().update("model", model, true));
  await settings().update("provider", provider, true);
}

function keyName(provider: string): string {
  return `profine.llmKey.${provider}`;
}
