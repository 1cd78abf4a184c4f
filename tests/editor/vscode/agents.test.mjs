// VS Code's own MCP client starts the server that the extension offers it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { Editor, REPOSITORY, missingTools } from "./harness.mjs";

describe("Profine for VS Code's agents", { skip: missingTools() }, () => {
  let editor;

  before(async () => {
    editor = new Editor({
      "chat.disableAIFeatures": false,
      "profine.serverPath": path.join(REPOSITORY, ".venv/bin/profine-ls"),
      "profine.agents.allowSpending": 2,
    });
    editor.write("plain.py", "print('no torch here')\n");
    editor.write(".vscode/settings.json", JSON.stringify({ "profine.agents.allowApply": true }));
    await editor.start();
  });

  after(() => editor?.stop());

  function servers() {
    const rows = execFileSync("ps", ["-ww", "-eo", "pid,args"], { encoding: "utf8" }).split("\n");
    return rows.filter((row) => row.includes(`mcp --root=${editor.workspace}`));
  }

  it("is offered once the workspace is trusted, with the user's permissions and not the workspace's", async () => {
    const { page } = editor;
    const listed = page.locator(".quick-input-list .monaco-list-row", { hasText: "Profine" });
    try {
      await editor.open("plain.py");
      await page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
      await page.getByRole("button", { name: /^Trust/ }).first().click();
      await page.getByText("You trust this folder").waitFor();
      await editor.palette("View: Close All Editors");

      await editor.palette("Profine: Set Modal Token");
      await editor.answer("The token's id", "ak-dummy");
      await editor.answer("The token's secret", "as-not-a-real-secret");
      await editor.palette("MCP: List Servers");
      await listed.first().waitFor();
      await editor.answer("Add Server", "Profine"); // a tooltip may cover the rows
      await editor.answer("Start Server", "Start Server");
      await editor.until(() => servers().length === 1);
      assert.match(servers()[0], / --allow-spending=2$/);
      assert.match(fs.readFileSync(`/proc/${parseInt(servers()[0])}/environ`, "utf8"), /PROFINE_MODAL_TOKEN=.*ak-dummy/);
      await page.locator(".part.panel .view-line", { hasText: /Discovered.8.tools/ }).waitFor();
    } finally {
      await editor.screenshot("agents");
    }
  });
});
