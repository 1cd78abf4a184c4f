import * as vscode from "vscode";

import { answered } from "../messages";
import { Options } from "../server/protocol";

const PROVIDERS = [
  { label: "anthropic", description: "Code goes to Anthropic" },
  { label: "openai", description: "Code goes to OpenAI" },
  { label: "local", description: "An OpenAI-compatible server of yours, such as llama.cpp" },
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
  const provider = answered(await vscode.window.showQuickPick(PROVIDERS, { ...box, title })).label;
  const isNew = provider !== settings().get("provider");
  let baseUrl = isNew ? undefined : settings().get<string>("baseUrl");
  if (provider === "local") {
    const question = { prompt: "The server's base URL.", value: baseUrl ?? "http://localhost:8080/v1" };
    baseUrl = answered(await vscode.window.showInputBox({ ...box, ...question })).trim();
  }
  if (provider !== "none") {
    const prompt = "The API key, for secret storage. Leave it empty to use the environment's, or none.";
    const key = answered(await vscode.window.showInputBox({ ...box, prompt, password: true })).trim();
    await (key ? secrets.store(keyName(provider), key) : secrets.delete(keyName(provider)));
  }
  // One provider's address must not receive another's key.
  await settings().update("baseUrl", baseUrl, true);
  await (isNew && settings().update("model", undefined, true));
  await settings().update("provider", provider, true);
}

function keyName(provider: string): string {
  return `profine.llmKey.${provider}`;
}
