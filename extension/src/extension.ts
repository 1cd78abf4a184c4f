import * as vscode from "vscode";
import { InlayHintRequest, LanguageClient, Middleware, State } from "vscode-languageclient/node";

import { AgentServers } from "./agents";
import { FileCommands } from "./commands";
import { openExample } from "./example";
import { CurrentFile, isPythonFile, usesTorch } from "./files";
import { showFailure } from "./messages";
import { Choices } from "./running/choices";
import { askEditorModel } from "./running/editorModel";
import { chooseProvider } from "./running/llm";
import { askForToken } from "./running/modal";
import { Connection } from "./server/connection";
import { Locator } from "./server/locate";
import { ASK_MODEL, EXECUTE, HEAT, OPEN_LINE, Options, SERVER_PREFIX, SHOW_DIFF, SHOW_TEXT, ask } from "./server/protocol";
import { Previews } from "./views/previews";
import { HeatMap, showsCosts, toggleCosts } from "./views/heat";
import { LensCommands } from "./views/lenses";
import { openLine } from "./views/report";
import { Overview, Row, SideView } from "./views/sideView";

// The palette's commands that need a file, by what carries them out.
const FILE_COMMANDS = {
  profile: "profile",
  benchmark: "benchmark",
  optimize: "optimize",
  watch: "watch",
  showLiveView: "showLiveView",
  showReport: "openReport",
  doctor: "doctor",
  chooseHardware: "chooseHardware",
  changeRunOptions: "changeRunOptions",
};

let connection: Connection | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Profine");
  const locator = new Locator(context, log);
  const agents = new AgentServers(locator, context.secrets);
  const current = new CurrentFile();
  const choices = new Choices(context.workspaceState, log);
  const commands = new FileCommands(() => server.client(), () => locator.commandLine(), current, choices, context.secrets, log);
  const [heat, previews, lenses] = [new HeatMap(), new Previews(), new LensCommands()];
  const sideView = new SideView(overview);

  const middleware: Middleware = {
    executeCommand: (command, [file, options]) =>
      commands.execute(command.slice(SERVER_PREFIX.length), file, options as Options | undefined),
    provideCodeLenses: async (document, token, next) =>
      (await next(document, token))?.map((lens) => lenses.withoutArguments(lens)),
    provideInlayHints: (document, range, token, next) => (showsCosts() ? next(document, range, token) : []),
  };
  const server = (connection = new Connection(locator, log, { middleware, prepare }));

  function prepare(client: LanguageClient): void {
    agents.refresh(); // the server may just have been installed
    client.onNotification(HEAT, (marks) => {
      heat.update(marks);
      sideView.refreshSoon();
    });
    client.onNotification(SHOW_DIFF, (diff) => void previews.show(diff).catch(showFailure));
    client.onNotification(SHOW_TEXT, ({ name, text }) => void previews.showText(name, text).catch(showFailure));
    client.onNotification(EXECUTE, ({ command, arguments: [file, options] }) => {
      void commands.execute(command.slice(SERVER_PREFIX.length), file, options as Options);
    });
    client.onRequest(ASK_MODEL, askEditorModel);
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Stopped) {
        heat.clear();
      }
    });
  }

  async function overview(): Promise<Overview | undefined> {
    const [client, file] = [await server.running(), current.get()];
    if (!client || !file) {
      return undefined;
    }
    const rows = await ask<Overview>(client, "overview", file, { script: choices.rememberedScript(file) });
    return { ...rows, file: file.toString() };
  }

  const torchFiles: string[] = [];
  function notice(document: vscode.TextDocument): void {
    const isTraining = usesTorch(document);
    if (isTraining && !torchFiles.includes(document.uri.path)) {
      torchFiles.push(document.uri.path, document.uri.fsPath); // a context key has either form, by platform
      void vscode.commands.executeCommand("setContext", "profine.torchFiles", torchFiles);
      void vscode.commands.executeCommand("setContext", "profine.sawTorch", true);
    }
    if (isPythonFile(document)) {
      server.client(isTraining ? "torch" : "python").catch(showFailureOnce);
    }
  }

  function noticeCells(notebook: vscode.NotebookDocument): void {
    notebook.getCells().map((cell) => cell.document).forEach(notice);
  }

  let lastFailure: string | undefined;
  function showFailureOnce(error: Error): void {
    if (error.message !== lastFailure && !(error instanceof vscode.CancellationError)) {
      lastFailure = error.message;
      void showFailure(error);
    }
  }

  async function restart(): Promise<void> {
    await server.stop();
    await server.client();
  }

  async function restartQuietly(): Promise<void> {
    await server.stop();
    vscode.workspace.textDocuments.forEach(notice);
  }

  async function redrawCosts(): Promise<void> {
    heat.draw();
    const hints = (await server.running())?.getFeature(InlayHintRequest.method);
    for (const { document } of vscode.window.visibleTextEditors) {
      hints?.getProvider(document)?.onDidChangeInlayHints.fire();
    }
  }

  function command(name: string, run: (...given: never[]) => unknown): vscode.Disposable {
    return vscode.commands.registerCommand(`profine.${name}`, (...given: never[]) =>
      Promise.resolve(run(...given)).catch((error: unknown) => void showFailure(error)),
    );
  }

  context.subscriptions.push(
    ...[log, server, agents, current, heat, previews, lenses, sideView],
    ...Object.entries(FILE_COMMANDS).map(([name, work]) => command(name, (file) => commands.execute(work, file))),
    ...["previewFix", "benchmarkFix"].map((name) =>
      command(name, (row: Row) => commands.execute(name, sideView.file, { fix: row.fix })),
    ),
    command("compareRuns", async (row?: Row, selected?: Row[]) =>
      commands.execute("compare", undefined, { runs: await sideView.chooseRuns(row, selected) }),
    ),
    command("toggleCosts", toggleCosts),
    command("openExample", () => openExample(context)),
    command("setModalToken", () => askForToken(context.secrets)),
    command("chooseLlm", () => chooseProvider(context.secrets)),
    command("installServer", () => locator.install().then(restart)),
    command("restartServer", restart),
    command("showOutput", () => {
      log.show(true);
    }),
    vscode.commands.registerCommand(OPEN_LINE, async (uri: string, line: number, profiled?: Options) =>
      openLine(await server.running(), uri, line, profiled),
    ),
    vscode.workspace.onDidOpenTextDocument(notice),
    vscode.workspace.onDidSaveTextDocument(notice),
    vscode.workspace.onDidOpenNotebookDocument(noticeCells),
    vscode.workspace.onDidSaveNotebookDocument(noticeCells),
    vscode.window.onDidChangeActiveNotebookEditor(() => {
      sideView.refreshSoon();
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(restartQuietly),
    vscode.window.onDidChangeActiveTextEditor(() => {
      sideView.refreshSoon();
    }),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      await (change.affectsConfiguration("profine.serverPath") && restartQuietly());
      await (change.affectsConfiguration("profine.showCosts") && redrawCosts());
    }),
  );
  vscode.workspace.textDocuments.forEach(notice);
}

export async function deactivate(): Promise<void> {
  await connection?.stop();
}
