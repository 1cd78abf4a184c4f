import * as vscode from "vscode";

import { Heat } from "../server/protocol";

const SETTING = "showCosts";
// A bar's width says the same as its colour, for those who see no colours.
const LEVELS = [
  { share: 0.25, width: 10, colour: "#e5484d" },
  { share: 0.1, width: 7, colour: "#f0801a" },
  { share: 0.03, width: 4, colour: "#d9a400" },
  { share: 0, width: 2, colour: "#d9a400" },
];
const STALE = { width: 4, colour: "#8b949e" };

export function showsCosts(): boolean {
  return vscode.workspace.getConfiguration("profine").get(SETTING, true);
}

export async function toggleCosts(): Promise<void> {
  const configuration = vscode.workspace.getConfiguration("profine");
  const isGlobal = configuration.inspect(SETTING)?.workspaceValue === undefined;
  await configuration.update(SETTING, !showsCosts(), isGlobal);
}

/** Each line's share of the step, in the gutter and the overview ruler. */
export class HeatMap implements vscode.Disposable {
  private readonly byFile = new Map<string, Heat>();
  private readonly levels = LEVELS.map((level) => ({ ...level, type: decoration(level) }));
  private readonly stale = decoration(STALE);
  private readonly listener = vscode.window.onDidChangeVisibleTextEditors(() => {
    this.draw();
  });

  update(heat: Heat): void {
    const key = vscode.Uri.parse(heat.uri).toString();
    const hadAny = this.byFile.delete(key);
    if (heat.lines.length) {
      this.byFile.set(key, heat);
    }
    if (hadAny || heat.lines.length) {
      this.draw();
    }
  }

  clear(): void {
    this.byFile.clear();
    this.draw();
  }

  draw(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const heat = showsCosts() ? this.byFile.get(editor.document.uri.toString()) : undefined;
      // Until the server has seen an edit, VS Code moves the marks along with their lines.
      if (heat && heat.version !== editor.document.version) {
        continue;
      }
      const typed = (heat?.lines ?? []).map(({ line, share, stale }) => ({
        range: new vscode.Range(line - 1, 0, line - 1, 0),
        type: stale ? this.stale : this.levels.find((level) => share >= level.share)?.type,
      }));
      for (const type of this.types()) {
        editor.setDecorations(
          type,
          typed.filter((mark) => mark.type === type).map((mark) => mark.range),
        );
      }
    }
  }

  dispose(): void {
    vscode.Disposable.from(this.listener, ...this.types()).dispose();
  }

  private types(): vscode.TextEditorDecorationType[] {
    return [this.stale, ...this.levels.map((level) => level.type)];
  }
}

function decoration({ width, colour }: typeof STALE): vscode.TextEditorDecorationType {
  const bar = `<rect x="${String(13 - width)}" y="1" width="${String(width)}" height="14" rx="1" fill="${colour}"/>`;
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${bar}</svg>`;
  return vscode.window.createTextEditorDecorationType({
    gutterIconPath: vscode.Uri.parse(`data:image/svg+xml;base64,${Buffer.from(picture).toString("base64")}`),
    gutterIconSize: "contain",
    overviewRulerColor: colour,
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
}
