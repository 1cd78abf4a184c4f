import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, NotificationType, RequestType } from "vscode-languageclient/node";

export const OPEN_LINE = "profine.openLine";
export const SERVER_PREFIX = "profine.server.";

export interface Heat {
  uri: string;
  version: number | null;
  lines: { line: number; share: number; stale: boolean }[];
}

export interface Diff {
  title: string;
  files: { uri: string; before: string; after: string }[];
}

export interface ModelQuestion {
  model: string;
  text: string;
}

export type ModelAnswer = { text: string } | { error: string };

export const ASK_MODEL = new RequestType<ModelQuestion, ModelAnswer, void>("profine/askModel");
export const HEAT = new NotificationType<Heat>("profine/heat");
export const SHOW_DIFF = new NotificationType<Diff>("profine/showDiff");
export const SHOW_TEXT = new NotificationType<{ name: string; text: string }>("profine/showText");
export const EXECUTE = new NotificationType<{ command: string; arguments: unknown[] }>("profine/execute");

export type Options = Record<string, unknown>;

export function serverCommand(name: string): string {
  return SERVER_PREFIX + name;
}

/** Executes one of the server's commands for a file. */
export async function ask<T>(
  client: LanguageClient,
  name: string,
  file: vscode.Uri,
  options: Options = {},
  progress?: { workDoneToken: string; cancellation: vscode.CancellationToken },
): Promise<T> {
  const parameters = {
    command: serverCommand(name),
    arguments: [client.code2ProtocolConverter.asUri(file), options],
    workDoneToken: progress?.workDoneToken,
  };
  const cancellation = progress?.cancellation ?? new vscode.CancellationTokenSource().token;
  return (await client.sendRequest(ExecuteCommandRequest.type, parameters, cancellation)) as T;
}
