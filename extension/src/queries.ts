import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient } from "vscode-languageclient/node";

/** Asks the server something about a file's project. */
export async function query<T>(client: LanguageClient, name: string, file: vscode.Uri, settings = {}): Promise<T> {
  const parameters = {
    command: `profine.server.${name}`,
    arguments: [client.code2ProtocolConverter.asUri(file), settings],
  };
  return (await client.sendRequest(ExecuteCommandRequest.type, parameters)) as T;
}
