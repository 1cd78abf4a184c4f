// A language model of the editor's own. It logs each request in the workspace, and gives a stored answer.
const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");

const MODEL = { id: "stand-in", name: "Stand-in", family: "stand-in", version: "1" };

exports.activate = (context) => {
  const file = (name) => path.join(vscode.workspace.workspaceFolders[0].uri.fsPath, name);
  const provider = {
    provideLanguageModelChatInformation: () => [{ ...MODEL, maxInputTokens: 1e5, maxOutputTokens: 1e4, capabilities: {} }],
    provideTokenCount: async () => 1,
    async provideLanguageModelChatResponse(model, messages, options, progress) {
      fs.appendFileSync(file("requests.txt"), messages.flatMap(({ content }) => content.map(({ value }) => value)).join("\n"));
      progress.report(new vscode.LanguageModelTextPart(fs.readFileSync(file("answer.txt"), "utf8")));
    },
  };
  context.subscriptions.push(vscode.lm.registerLanguageModelChatProvider("tests", provider));
};
