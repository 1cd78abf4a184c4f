// A notebook in VS Code, from its first finding to the undoing of a proven fix.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { Editor, REPOSITORY, missingTools } from "./harness.mjs";

const NAME = "train.ipynb";
const ORIGINAL = fs.readFileSync(path.join(REPOSITORY, "tests/data/notebooks", NAME), "utf8");
const SLOW_LINE = "return torch.tensor(rows)";
const FIXED_LINE = "return torch.tensor(np.array(rows))";
const NEW_IMPORT = "import numpy as np";
const SAFE_LINE = "torch.tensor([np.ones(90_000), np.ones(90_000)])";
const SAFE_CELLS = [
  "import numpy as np\nimport torch\nfirst = 1",
  `w = torch.ones(1, requires_grad=True)\nfor step in range(9999):\n    x = ${SAFE_LINE}\n    (w * x).sum().backward()`,
];
const HEAT = ".glyph-margin-widgets [class*='TextEditorDecorationType']";
const RUN_MS = 400_000;

/** VS Code itself clears the execution count of a cell whose text changes. */
function contents(text, ignored) {
  return JSON.parse(text, (key, value) => (["execution_count", ignored].includes(key) ? undefined : value));
}

describe("A notebook in VS Code", { skip: missingTools() }, () => {
  let editor;
  let failed = false;

  function step(name, body) {
    it(name, async () => {
      assert.ok(!failed, "an earlier step failed");
      try {
        await body(editor.page);
      } catch (error) {
        failed = true;
        await editor.screenshot(`failed-notebook-${name.replace(/\W+/g, "-")}`);
        throw error;
      }
    });
  }

  const saved = () => fs.readFileSync(editor.path(NAME), "utf8");
  const cellWith = (text) => editor.page.locator(".code-cell-row .monaco-editor", { has: editor.line(text) });
  const clickOn = (text) => editor.line(text).click({ position: { x: 120, y: 8 } });

  before(async () => {
    editor = new Editor({
      "profine.serverPath": path.join(REPOSITORY, ".venv/bin/profine-ls"),
      "profine.hardware": "local",
      "security.workspace.trust.enabled": false,
    });
    editor.write(NAME, ORIGINAL);
    const cells = SAFE_CELLS.map((source) => ({ cell_type: "code", metadata: {}, outputs: [], source }));
    editor.write("safe.ipynb", JSON.stringify({ ...JSON.parse(ORIGINAL), cells }));
    editor.write("pyproject.toml", '[tool.profine]\nselect = ["tensor_from_arrays"]\nsteps = 24\n');
    await editor.start();
  });

  after(() => editor?.stop());

  step("marks the slow pattern in its cell", async () => {
    await editor.open(NAME);
    await cellWith(SLOW_LINE).locator(".squiggly-warning").waitFor({ timeout: RUN_MS });
  });

  step("profiles from the lens, says what it skips, and shows the hot line", async (page) => {
    await page.locator(".codelens-decoration a", { hasText: "Profile" }).first().click();
    await editor.message(/It skips 2 lines: `%pip install torch` \(cell 2, line 1\)/);
    assert.match(await editor.message(/costliest line/, RUN_MS), /train\.ipynb, cell 3, line 3: [\d.]+ ms, \d+% of the run/);
    await editor.line(SLOW_LINE).filter({ hasText: /[\d.]+\sms\s·\s\d+%/ }).waitFor();
    await cellWith(SLOW_LINE).locator(HEAT).first().waitFor();
    await editor.screenshot("notebook-profiled");
    await editor.palette("Notifications: Clear All Notifications");
  });

  step("jumps from the side view to the cell, whose hover has the cost", async (page) => {
    await page.locator(".activitybar").getByRole("tab", { name: "Profine" }).click();
    const row = page.locator(".sidebar .monaco-list-row", { hasText: SLOW_LINE }).first();
    assert.match(await row.getAttribute("aria-label"), /cell 3, line 3/);
    await row.click();
    await page.locator(".statusbar", { hasText: "Cell 3 of 4" }).waitFor();
    await editor.palette("Show or Focus Hover");
    await page.locator(".monaco-hover", { hasText: /[\d.]+ ms · \d+% of the run.*Benchmark, then apply/ }).waitFor();
    await editor.screenshot("notebook-hover");
  });

  step("previews the fix", async (page) => {
    await page.locator(".monaco-hover a", { hasText: "Preview" }).click();
    await page.locator(".monaco-diff-editor .line-insert").first().waitFor();
    await editor.screenshot("notebook-preview");
  });

  step("takes the fix once it is proven, in two cells", async (page) => {
    await editor.palette("Notifications: Show Notifications"); // a toast does not wait for screenshots
    await editor.press(/not been benchmarked/, "Benchmark, then apply");
    assert.match(await editor.message(/The edit was/, RUN_MS), /^Faster: .* trains the same.* The edit was applied/);
    await page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.line(FIXED_LINE).waitFor();
    await editor.line(NEW_IMPORT).waitFor();
    await editor.screenshot("notebook-fixed");
    await editor.palette("Notifications: Clear All Notifications");

    await clickOn(FIXED_LINE);
    await page.keyboard.press("Control+s");
    await editor.until(() => saved().includes(FIXED_LINE));
    assert.deepEqual(contents(saved(), "source"), contents(ORIGINAL, "source"));
  });

  step("restores both cells with one undo", async (page) => {
    await page.keyboard.press("Control+z");
    await editor.line(SLOW_LINE).waitFor();
    await editor.line(NEW_IMPORT).waitFor({ state: "detached" });
    await page.keyboard.press("Control+s");
    await editor.until(() => !saved().includes(FIXED_LINE) && saved().endsWith("}\n"));
    assert.deepEqual(contents(saved()), contents(ORIGINAL));
  });

  step("follows typing, and a new cell above", async (page) => {
    await clickOn(SLOW_LINE);
    await page.keyboard.press("Control+Home");
    await page.keyboard.insertText("# 😀\n");
    await editor.palette("Notebook: Insert Code Cell Above");
    const row = page.locator(".sidebar .monaco-list-row", { hasText: SLOW_LINE });
    await row.filter({ hasText: "cell 4, line 4" }).waitFor();
    await editor.line(SLOW_LINE).filter({ hasText: /[\d.]+\sms\s·\s\d+%/ }).waitFor();
  });

  step("keeps the cost of a cell that is moved", async (page) => {
    await clickOn(SLOW_LINE);
    await editor.palette("Move Cell Down");
    await page.locator(".sidebar .monaco-list-row", { hasText: SLOW_LINE }).filter({ hasText: "cell 5, line 4" }).waitFor();
    await editor.palette("File: Revert File");
  });

  step("undoes a fix from the hover, and not the change before it", async (page) => {
    await editor.open("safe.ipynb");
    await clickOn("first = 1");
    await page.keyboard.press("End");
    await page.keyboard.insertText("23");
    await editor.palette("Profine: Profile");
    await editor.message(/costliest line/, RUN_MS);
    await editor.palette("Notifications: Clear All Notifications");
    await editor.line(SAFE_LINE).filter({ hasText: /\sms\s·/ }).waitFor();
    await editor.pointAt(cellWith(SAFE_LINE).locator(".squiggly-warning"));
    await page.locator(".monaco-hover a", { hasText: /^Apply$/ }).click();
    await editor.line("np.array([").waitFor();
    await page.waitForTimeout(500);
    await page.keyboard.press("Control+z");
    await editor.line(SAFE_LINE).waitFor({ timeout: 10_000 });
    await editor.line("first = 123").waitFor({ timeout: 1000 });
  });
});
