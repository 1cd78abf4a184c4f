import * as vscode from "vscode";

import { chosenInterpreter } from "./python";
import { storedToken } from "./running/modal";
import { Locator } from "./server/locate";

const PROVIDER = "profine.agents";

/** VS Code has these since 1.101, which is newer than the oldest that Profine supports. */
interface McpApi {
  lm?: { registerMcpServerDefinitionProvider?(id: string, provider: Provider): { dispose(): unknown } };
  McpStdioServerDefinition: new (label: string, command: string, args: string[]) => Definition;
}

interface Definition {
  args: string[];
  cwd?: vscode.Uri;
  env?: Record<string, string>;
}

interface Provider {
  onDidChangeMcpServerDefinitions: vscode.Event<void>;
  provideMcpServerDefinitions(): Promise<object[]>;
  resolveMcpServerDefinition(server: Definition): Promise<Definition>;
}

const api = vscode as unknown as McpApi;

/** Offers `profine mcp` to the editor's agents, once for each folder of a trusted workspace. */
export class AgentServers implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly subscriptions: ({ dispose(): unknown } | undefined)[];

  constructor(
    private readonly locator: Locator,
    private readonly secrets: vscode.SecretStorage,
  ) {
    const refresh = (): void => {
      this.refresh();
    };
    this.subscriptions = [
      this.changed,
      api.lm?.registerMcpServerDefinitionProvider?.(PROVIDER, {
        onDidChangeMcpServerDefinitions: this.changed.event,
        provideMcpServerDefinitions: () => this.definitions(),
        resolveMcpServerDefinition: (server) => this.withToken(server),
      }),
      vscode.workspace.onDidGrantWorkspaceTrust(refresh),
      vscode.workspace.onDidChangeWorkspaceFolders(refresh),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("profine")) {
          refresh();
        }
      }),
    ];
  }

  refresh(): void {
    this.changed.fire();
  }

  dispose(): void {
    this.subscriptions.forEach((subscription) => void subscription?.dispose());
  }

  /** The editor stores its list of servers, so the token is added only as one starts, and only if it may spend. */
  private async withToken(server: Definition): Promise<Definition> {
    const maySpend = server.args.some((argument) => argument.startsWith("--allow-spending="));
    const token = maySpend ? await storedToken(this.secrets) : undefined;
    return token ? Object.assign(server, { env: { PROFINE_MODAL_TOKEN: JSON.stringify(token) } }) : server;
  }

  private async definitions(): Promise<object[]> {
    const profine = vscode.workspace.isTrusted ? this.locator.commandLine() : undefined;
    if (!profine) {
      return [];
    }
    const folders = vscode.workspace.workspaceFolders ?? [];
    return Promise.all(
      folders.map(async ({ name, uri }) => {
        const label = folders.length > 1 ? `Profine (${name})` : "Profine";
        const args = [...(profine.args ?? []), "mcp", ...(await flags(uri))];
        return Object.assign(new api.McpStdioServerDefinition(label, profine.command, args), { cwd: uri });
      }),
    );
  }
}

async function flags(folder: vscode.Uri): Promise<string[]> {
  const settings = vscode.workspace.getConfiguration("profine", folder);
  const values = {
    root: folder.fsPath,
    python: settings.get<string>("python"),
    "preferred-python": await chosenInterpreter(folder),
    "allow-spending": settings.get<number>("agents.allowSpending"),
  };
  const given = Object.entries(values).flatMap(([name, value]) => (value ? [`--${name}=${String(value)}`] : []));
  given.push(...settings.get<string[]>("agents.allowHosts", []).map((host) => `--allow-host=${host}`));
  return settings.get("agents.allowApply") === true ? [...given, "--allow-apply"] : given;
}
