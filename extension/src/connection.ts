import * as vscode from "vscode";
import { LanguageClient, RevealOutputChannelOn } from "vscode-languageclient/node";

import { locateServer } from "./locate";
import { STAGES, serverCommand } from "./runs";

const WATCHED_FILES = "**/{*.py,pyproject.toml,profine_config/*.yaml,profine_output/profile/*.json}";

/** The language client, started on first need. */
export class Connection implements vscode.Disposable {
  private starting: Promise<LanguageClient> | undefined;
  private readonly watcher = vscode.workspace.createFileSystemWatcher(WATCHED_FILES);

  constructor(private readonly log: vscode.OutputChannel) {}

  async client(): Promise<LanguageClient> {
    const starting = (this.starting ??= this.start());
    try {
      return await starting;
    } catch (error) {
      this.starting = undefined; // the user may install the server and try again
      throw error;
    }
  }

  async stop(): Promise<void> {
    const client = await this.starting?.catch(() => undefined);
    this.starting = undefined;
    await client?.dispose().catch(() => undefined);
  }

  dispose(): void {
    this.watcher.dispose();
  }

  private async start(): Promise<LanguageClient> {
    const client = new LanguageClient(
      "profine",
      "Profine",
      { command: locateServer(this.log) },
      {
        documentSelector: [{ scheme: "file", language: "python" }],
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        synchronize: { fileEvents: this.watcher },
        middleware: {
          provideCodeLenses: async (document, token, next) => (await next(document, token))?.map(asPaletteCommand),
        },
      },
    );
    await client.start();
    return client;
  }
}

/**
 * A lens names the server's command, which should behave as it does from the palette. Its argument
 * is dropped, because VS Code forgets arguments while it refreshes lenses, and a click then fails.
 */
function asPaletteCommand(lens: vscode.CodeLens): vscode.CodeLens {
  const stage = STAGES.find((name) => serverCommand(name) === lens.command?.command);
  const title = lens.command?.title ?? "";
  return stage ? new vscode.CodeLens(lens.range, { title, command: `profine.${stage}` }) : lens;
}
