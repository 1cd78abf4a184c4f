import * as vscode from "vscode";

import { answered } from "../messages";
import { OPEN_LINE, serverCommand } from "../server/protocol";

const SECTIONS = ["bottlenecks", "suggestions", "runs"] as const;
const PAUSE_MS = 400;
const RUN_ICONS = new Map([
  ["benchmark", "law"],
  ["profile", "pulse"],
]);

type Section = (typeof SECTIONS)[number];

export interface Row {
  label: string;
  description: string;
  tooltip: string;
  uri?: string;
  line?: number;
  stale?: boolean;
  fix?: object | null;
  run?: string;
  kind?: string;
}

export interface Overview extends Record<Section, Row[]> {
  /** The file that it was made for. */
  file: string;
  script: string;
  summary: string | null;
}

/** Bottlenecks, suggestions and past runs of the current file's script. It works only when seen. */
export class SideView implements vscode.Disposable {
  private overview: Overview | undefined;
  private timer: NodeJS.Timeout | undefined;
  private readonly changed = new vscode.EventEmitter<undefined>();
  private readonly trees = new Map(SECTIONS.map((section) => [section, this.createTree(section)]));

  constructor(private readonly load: () => Promise<Overview | undefined>) {}

  get file(): string | undefined {
    return this.overview?.file;
  }

  refreshSoon(): void {
    clearTimeout(this.timer);
    if ([...this.trees.values()].some((tree) => tree.visible)) {
      const timer = (this.timer = setTimeout(() => void this.refresh(timer), PAUSE_MS));
    }
  }

  /** Two runs: those that are selected, and else those that the user picks. */
  async chooseRuns(clicked?: Row, selected: Row[] = []): Promise<string[]> {
    const chosen = selected.length === 2 ? [...selected] : clicked ? [clicked] : [];
    const runs = (await this.load())?.runs.filter((row) => row.kind !== "sweep") ?? [];
    if (runs.length < 2) {
      throw new Error("There are not two runs to compare yet.");
    }
    while (chosen.length < 2) {
      const others = runs.filter((row) => row.run !== chosen[0]?.run);
      const title = chosen.length ? "Compare it with which run?" : "Compare which run?";
      const items = others.map((row) => ({ label: row.label, description: row.description, row }));
      chosen.push(answered(await vscode.window.showQuickPick(items, { title })).row);
    }
    return chosen.flatMap((row) => row.run ?? []);
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(this.changed, ...this.trees.values()).dispose();
  }

  private async refresh(timer: NodeJS.Timeout): Promise<void> {
    // While the code does not parse, the last rows stay.
    const overview = await this.load().catch(() => this.overview);
    if (timer !== this.timer || JSON.stringify(overview) === JSON.stringify(this.overview)) {
      return;
    }
    this.overview = overview;
    const tree = this.trees.get("bottlenecks");
    if (tree) {
      tree.description = overview?.script;
      tree.message = overview?.summary ?? undefined;
    }
    this.changed.fire(undefined);
  }

  private createTree(section: Section): vscode.TreeView<Row> {
    const tree = vscode.window.createTreeView<Row>(`profine.${section}`, {
      canSelectMany: section === "runs",
      treeDataProvider: {
        onDidChangeTreeData: this.changed.event,
        getChildren: (row) => (row ? [] : (this.overview?.[section] ?? [])),
        getTreeItem: (row) => this.item(section, row),
      },
    });
    tree.onDidChangeVisibility(() => {
      this.refreshSoon();
    });
    return tree;
  }

  private item(section: Section, row: Row): vscode.TreeItem {
    const icons = {
      bottlenecks: row.stale ? "history" : "flame",
      suggestions: row.fix ? "lightbulb" : "info",
      runs: RUN_ICONS.get(row.kind ?? "") ?? "graph",
    };
    const command = row.run
      ? { command: serverCommand("openReport"), arguments: [this.file, { runs: [row.run] }] }
      : row.uri
        ? { command: OPEN_LINE, arguments: [row.uri, row.line] }
        : row.fix && { command: serverCommand("previewFix"), arguments: [this.file, { fix: row.fix }] };
    const item = new vscode.TreeItem(row.label);
    item.id = row.run;
    item.description = row.description;
    item.tooltip = row.tooltip;
    item.iconPath = new vscode.ThemeIcon(icons[section]);
    item.contextValue = row.fix ? "fix" : row.run && row.kind !== "sweep" ? "run" : undefined;
    item.command = command ? { title: "Open", ...command } : undefined;
    return item;
  }
}
