// The editor's own language model rewrites a hot function that no rule covers.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { Editor, REPOSITORY, missingTools } from "./harness.mjs";

const LOOP = `    values, means = signal.tolist(), []
    for end in range(100, len(values) + 1, 100):
        means.append(sum(values[:end]) / end)
    return torch.tensor(means)
`;
const VECTORIZED = "    return signal.cumsum(0)[99::100] / torch.arange(100, len(signal) + 1, 100)\n";
const SCRIPT = `import torch


def running_means(signal):
${LOOP}

model = torch.nn.Linear(4, 1)
for step in range(10_000):
    loss = (model(running_means(torch.rand(24_000)).view(-1, 4)) - 1).square().mean()
    model.zero_grad()
    loss.backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
`;
const RUN_MS = 300_000;

describe("Profine with the editor's own model", { skip: missingTools() }, () => {
  let editor;

  before(async () => {
    const settings = {
      "security.workspace.trust.enabled": false,
      "profine.serverPath": path.join(REPOSITORY, ".venv/bin/profine-ls"),
    };
    editor = new Editor(settings, [path.join(REPOSITORY, "tests/editor/vscode/model-stand-in")]);
    editor.write("train.py", SCRIPT);
    editor.write("pyproject.toml", "[tool.profine]\nsteps = 12\n");
    const replacements = [{ file: "train.py", line: 5, old: LOOP, new: VECTORIZED }];
    const answer = { candidates: [{ summary: "It uses a running sum.", replacements }] };
    editor.write("answer.txt", `Here you are:\n${JSON.stringify(answer)}`);
    await editor.start();
  });

  after(() => editor?.stop());

  it("rewrites, proves and applies from the light bulb, with no key", async () => {
    const { page } = editor;
    try {
      await editor.open("pyproject.toml");
      await editor.palette("Profine: Show Output"); // so the extension is surely active
      await page.locator(".part.panel .view-lines").waitFor();
      await editor.palette("View: Toggle Panel Visibility");
      await editor.open("train.py");
      await editor.palette("Profine: Profile");
      await editor.answer("Arguments for train.py", "");
      await editor.pick("This machine");
      await editor.message(/costliest line is train\.py:7/, RUN_MS);
      await editor.palette("Notifications: Clear All Notifications");

      await editor.goTo(7, 10);
      await (await editor.quickFix("Rewrite with AI")).click();
      await page.locator(".quick-input-list", { hasText: "needs no key" }).waitFor();
      await editor.screenshot("model-choice");
      await editor.pick("Stand-in");
      await editor.press(/^A request to stand-in/, "Send");
      await editor.press(/stand-in wrote it/, "Run and Benchmark");
      await editor.message(/^Faster: .* it trains the same/, RUN_MS);
      await editor.screenshot("model-proven");
      assert.match(fs.readFileSync(editor.path("requests.txt"), "utf8"), /signal: float32 tensor \[24000\]/);

      await editor.press(/^Faster/, "Apply");
      await editor.line("signal.cumsum(0)").waitFor();
      await editor.palette("File: Save All");
      await editor.until(() => fs.readFileSync(editor.path("train.py"), "utf8").includes(VECTORIZED));
    } finally {
      await editor.screenshot("model");
    }
  });
});
