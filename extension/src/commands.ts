import * as os from "node:os";
import * as vscode from "vscode";
import { Executable, LanguageClient } from "vscode-languageclient/node";

import { CurrentFile } from "./files";
import { answered, requireTrust, showFailure } from "./messages";
import { Choices } from "./running/choices";
import { chooseProvider, hasProvider, llmOptions } from "./running/llm";
import { chooseHardware, storedToken } from "./running/modal";
import { runWithProgress } from "./running/runs";
import { runSettings } from "./running/settings";
import { startWatching } from "./running/watch";
import { Options, ask } from "./server/protocol";
import { LiveView } from "./views/liveView";
import { ReportPanel } from "./views/report";

const NEED_AN_LLM = ["explain", "rewrite"];
const USE_AN_LLM = [...NEED_AN_LLM, "optimize", "doctor"];
const RUNS = ["profile", "profileModule", "benchmark", "optimize", "benchmarkFix", "benchmarkRuns", ...NEED_AN_LLM];

/** A command that failed, and is run again once its options have been changed. */
interface Failed {
  name: string;
  options: Options;
}

/** Carries out a command for a file, whether it came from the palette, a lens, a link or a button. */
export class FileCommands {
  private readonly report = new ReportPanel();
  private readonly live = new LiveView(() => this.connect());
  private hardwareSaved: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connect: () => Promise<LanguageClient>,
    private readonly commandLine: () => Executable | undefined,
    private readonly current: CurrentFile,
    private readonly choices: Choices,
    private readonly secrets: vscode.SecretStorage,
    private readonly log: vscode.OutputChannel,
  ) {}

  async execute(name: string, target?: unknown, options: Options = {}): Promise<unknown> {
    const anywhere = vscode.workspace.workspaceFolders?.[0]?.uri ?? vscode.Uri.file(os.homedir());
    const file = this.current.get(target) ?? (name === "doctor" ? anywhere : undefined);
    if (!file) {
      void vscode.window.showInformationMessage("Open a saved PyTorch training script first.");
      return undefined;
    }
    try {
      if (RUNS.includes(name) || name === "doctor" || name === "watch") {
        await requireTrust();
      }
      return await this.dispatch(name, await this.connect(), file, options);
    } catch (error) {
      void showFailure(error);
      return undefined;
    }
  }

  private async dispatch(name: string, client: LanguageClient, file: vscode.Uri, options: Options): Promise<unknown> {
    const subject = { script: this.choices.rememberedScript(file), ...options };
    switch (name) {
      case "openReport":
        return this.report.show(client, "report", file, subject);
      case "compare":
        return this.report.show(client, "compare", file, subject);
      case "watch":
        return this.watch(client, file);
      case "showLiveView":
        this.live.show(file, subject);
        return undefined;
      case "doctor":
        return this.doctor(client, file);
      case "chooseHardware":
        return (this.hardwareSaved = chooseHardware(client, file));
      case "changeRunOptions":
        return this.changeRunOptions(client, file, options.failed as Failed | undefined);
      default:
        return RUNS.includes(name) ? this.run(name, client, file, options) : ask(client, name, file, subject);
    }
  }

  private async run(name: string, client: LanguageClient, file: vscode.Uri, options: Options): Promise<unknown> {
    if (NEED_AN_LLM.includes(name) && !hasProvider()) {
      await chooseProvider(this.secrets);
      answered(hasProvider() || undefined);
    }
    // A setting takes a moment to apply, and a run must not start on the earlier hardware.
    await this.hardwareSaved.catch(() => undefined);
    const settings = { ...(await this.howToRun(name, client, file)), ...(await this.credentials(name)) };
    const result = await runWithProgress(client, name, file, { ...settings, ...options });
    if ((result as { record?: unknown } | undefined)?.record) {
      await this.report.refresh(client, file, { script: this.choices.rememberedScript(file) });
    }
    return result;
  }

  private async changeRunOptions(client: LanguageClient, file: vscode.Uri, failed?: Failed): Promise<unknown> {
    await this.choices.forRun(client, file, true);
    return failed && RUNS.includes(failed.name) ? this.execute(failed.name, file, failed.options) : undefined;
  }

  private async watch(client: LanguageClient, file: vscode.Uri): Promise<void> {
    const { root, options } = await this.choices.forThisMachine(client, file);
    await startWatching(this.commandLine(), root, options);
    this.live.show(file, { script: options.script });
  }

  private async howToRun(name: string, client: LanguageClient, file: vscode.Uri): Promise<Options> {
    if (name === "explain") {
      return {};
    }
    return name === "profileModule" ? this.choices.forModule(client, file) : this.choices.forRun(client, file);
  }

  private async doctor(client: LanguageClient, file: vscode.Uri): Promise<void> {
    this.log.show(true);
    this.log.appendLine("Checking the set-up…");
    const settings = { ...(await runSettings(file)), ...(await this.credentials("doctor")) };
    for (const check of await ask<{ text: string }[]>(client, "doctor", file, settings)) {
      this.log.appendLine(`  ${check.text}`);
    }
  }

  private async credentials(name: string): Promise<Options> {
    const llm = USE_AN_LLM.includes(name) ? await llmOptions(this.secrets) : {};
    return { ...llm, modal_token: await storedToken(this.secrets) };
  }
}
