import * as vscode from "vscode";

import { Heat } from "../server/protocol";

const SETTING = "showCosts";
// The figure says the same as the colour, and stays in view however long the line is.
const LEVELS = [
  { share: 0.25, colour: "#d1242f", ink: "#fff" },
  { share: 0.1, colour: "#f0801a", ink: "#000" },
  { share: 0, colour: "#e3b341", ink: "#000" },
];
const STALE = { colour: "#6e7781", ink: "#fff" };

export function showsCosts(): boolean {
  return vscode.workspace.getConfiguration("profine").get(SETTING, true);
}

export async function toggleCosts(): Promise<void> {
  const configuration = vscode.workspace.getConfiguration("profine");
  const isGlobal = configuration.inspect(SETTING)?.workspaceValue === undefined;
  await configuration.update(SETTING, !showsCosts(), isGlobal);
}

/** Each line's share in percent, in the gutter, with a mark in the overview ruler. */
export class HeatMap implements vscode.Disposable {
  private readonly byFile = new Map<string, Heat>();
  private readonly types = new Map<string, vscode.TextEditorDecorationType>();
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
        type: this.typeFor(share, stale),
      }));
      for (const type of this.types.values()) {
        editor.setDecorations(
          type,
          typed.filter((mark) => mark.type === type).map((mark) => mark.range),
        );
      }
    }
  }

  dispose(): void {
    vscode.Disposable.from(this.listener, ...this.types.values()).dispose();
  }

  private typeFor(share: number, stale: boolean): vscode.TextEditorDecorationType {
    const figure = String(Math.min(99, Math.max(1, Math.round(100 * share))));
    const look = (!stale && LEVELS.find((level) => share >= level.share)) || STALE;
    const type = this.types.get(figure + look.colour) ?? decoration(figure, look);
    this.types.set(figure + look.colour, type);
    return type;
  }
}

function decoration(figure: string, { colour, ink }: typeof STALE): vscode.TextEditorDecorationType {
  const box = `<rect y="1" width="16" height="14" rx="2" fill="${colour}"/>`;
  const font = `font-family="sans-serif" font-size="10" font-weight="bold" text-anchor="middle" fill="${ink}"`;
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${box}<text x="8" y="11.6" ${font}>${figure}</text></svg>`;
  return vscode.window.createTextEditorDecorationType({
    gutterIconPath: vscode.Uri.parse(`data:image/svg+xml;base64,${Buffer.from(picture).toString("base64")}`),
    gutterIconSize: "contain",
    overviewRulerColor: colour,
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
}
