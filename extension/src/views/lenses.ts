import * as vscode from "vscode";

/**
 * VS Code forgets a lens's arguments while it refreshes lenses, and a click then fails. So each
 * lens gets a command without any, which passes on all but the file: that is the one clicked in.
 */
export class LensCommands implements vscode.Disposable {
  private readonly registered = new Map<string, vscode.Disposable>();

  withoutArguments(lens: vscode.CodeLens): vscode.CodeLens {
    if (!lens.command) {
      return lens;
    }
    const { title, command, arguments: given } = lens.command;
    const options: unknown = given?.[1] ?? {};
    const name = `_${command}.${Buffer.from(JSON.stringify(options)).toString("hex")}`;
    if (!this.registered.has(name)) {
      const run = (): unknown => vscode.commands.executeCommand(command, undefined, options);
      this.registered.set(name, vscode.commands.registerCommand(name, run));
    }
    return new vscode.CodeLens(lens.range, { title, command: name });
  }

  dispose(): void {
    vscode.Disposable.from(...this.registered.values()).dispose();
  }
}
