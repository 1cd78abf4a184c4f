import * as vscode from "vscode";

import { ModelAnswer, ModelQuestion } from "../server/protocol";

export async function editorModels(): Promise<vscode.LanguageModelChat[]> {
  return vscode.lm.selectChatModels();
}

/** VS Code itself asks the user, once, whether Profine may use the model. */
export async function askEditorModel(
  question: ModelQuestion,
  cancellation: vscode.CancellationToken,
): Promise<ModelAnswer> {
  const models = await editorModels();
  const model = models.find(({ id, family, name }) => [id, family, name].includes(question.model));
  if (!model) {
    const offered = models.map(({ id }) => id).join(", ") || "none";
    return { error: `the editor has no model ${question.model}; it has ${offered}` };
  }
  const options = { justification: "Profine asks for faster versions of the code that it has measured." };
  try {
    const messages = [vscode.LanguageModelChatMessage.User(question.text)];
    let text = "";
    for await (const part of (await model.sendRequest(messages, options, cancellation)).text) {
      text += part;
    }
    return { text };
  } catch (error) {
    return { error: error instanceof Error ? error.message : String(error) };
  }
}
