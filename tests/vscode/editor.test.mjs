// One user's path through the product. The steps share an editor, because it is slow to start.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { Editor, REPOSITORY, missingTools, startModal } from "./harness.mjs";

const SCRIPT = "starved_cnn.py";
const ORIGINAL = fs.readFileSync(path.join(REPOSITORY, "examples", SCRIPT), "utf8");
const SLOW_LINE = "image = torch.tensor(planes)";
const FIXED_LINE = "image = torch.tensor(np.array(planes))";
// Fewer rules and steps keep the runs short.
const SETTINGS = '[tool.profine]\nselect = ["tensor_from_arrays"]\nsteps = 24\n';

describe("Profine in VS Code", { skip: missingTools() }, () => {
  let editor, modal;
  let failed = false;

  function step(name, body) {
    it(name, async () => {
      assert.ok(!failed, "an earlier step failed");
      try {
        await body(editor.page);
      } catch (error) {
        failed = true;
        await editor.screenshot(`failed-${name.replace(/\W+/g, "-")}`);
        throw error;
      } finally {
        await editor.page.keyboard.press("Escape");
        await editor.palette("Notifications: Clear All Notifications");
      }
    });
  }

  before(async () => {
    editor = new Editor();
    fs.writeFileSync(path.join(editor.workspace, SCRIPT), ORIGINAL);
    fs.writeFileSync(path.join(editor.workspace, "pyproject.toml"), SETTINGS);
    modal = await startModal();
    await editor.start(modal.variables);
    await editor.open(SCRIPT);
  });

  after(async () => {
    modal?.stop();
    await editor?.stop();
  });

  step("marks the slow pattern before any run", async (page) => {
    await page.locator(".squiggly-warning").first().waitFor();
    await editor.screenshot("1-static");
  });

  step("cancels a profile from its notification", async (page) => {
    await editor.palette("Profine: Profile");
    const running = editor.notification(/Profiling/);
    await running.getByRole("button", { name: "Cancel" }).click();
    await running.waitFor({ state: "detached" });
    await page.waitForTimeout(1500);
    assert.equal(await page.locator(".notification-list-item").count(), 0);
    assert.ok(!fs.existsSync(path.join(editor.workspace, "profine_output", "profile")));
  });

  step("profiles from the lens", async (page) => {
    await editor.goTo(50, 5);
    await page.locator(".codelens-decoration a", { hasText: "Profile" }).click();
    await editor.message(/Profiling/);
    await editor.screenshot("2-progress");
    assert.match(await editor.message(/costliest line/), /starved_cnn\.py:22: [\d.]+ ms, \d+% of the step/);
    await editor.screenshot("3-profiled");
  });

  step("shows the line's costs in a hover", async (page) => {
    await editor.goTo(22, 22);
    await editor.pointAt(page.locator(".squiggly-warning").first());
    const hover = page.locator(".monaco-hover", { hasText: "Backward" });
    await hover.waitFor();
    assert.match(await hover.innerText(), /Measured: [\d.]+ ms, \d+% of the step/);
    await editor.screenshot("4-hover");
  });

  step("applies the quick fix", async (page) => {
    await editor.goTo(22, 22);
    await page.keyboard.press("Control+.");
    const fix = page.locator(".action-widget .monaco-list-row", { hasText: "Stack the arrays" });
    await fix.waitFor();
    await editor.screenshot("5-quick-fix");
    await editor.pointAt(fix);
    await fix.click();
    await editor.line(FIXED_LINE).waitFor();
    await page.locator(".squiggly-warning").waitFor({ state: "detached" });
  });

  step("benchmarks the unsaved fix against the profiled code", async () => {
    await editor.palette("Profine: Benchmark");
    const verdict = await editor.message(/Compared with/);
    assert.match(verdict, /^Faster: .* it trains the same\. Compared with the code at the profile of/);
    await editor.screenshot("6-benchmark");
    assert.equal(fs.readFileSync(path.join(editor.workspace, SCRIPT), "utf8"), ORIGINAL);
  });

  step("optimizes, and applies the result on request", async () => {
    await editor.palette("File: Revert File");
    await editor.line(SLOW_LINE).waitFor();
    await editor.palette("Profine: Optimize");
    assert.match(await editor.message(/Kept/), /^Faster: .* Kept: tensor_from_arrays/);
    await editor.screenshot("7-optimize");
    await editor.notification(/Kept/).getByRole("button", { name: "Apply" }).click();
    await editor.line(FIXED_LINE).waitFor();
  });

  step("shows the report, whose lines jump to the source", async (page) => {
    await editor.goTo(1, 1);
    await editor.palette("Profine: Show Report");
    const report = page.frameLocator("iframe.webview").frameLocator("#active-frame");
    assert.match(await report.locator("h1").innerText(), /^Faster: /);
    await editor.screenshot("7-report");
    await report.getByRole("link", { name: `${SCRIPT}:22` }).click();
    await page.locator(".statusbar", { hasText: "Ln 22," }).waitFor();
    await editor.palette("View: Close Editors in Other Groups");
  });

  step("profiles on Modal, with no torch on this side", async (page) => {
    const settings = `${SETTINGS}python = "no-such-python"\n`;
    fs.writeFileSync(path.join(editor.workspace, "pyproject.toml"), settings);
    await editor.palette("Profine: Set Modal Token");
    await editor.answer("The token's id", "ak-dummy");
    await editor.answer("The token's secret", "as-not-a-real-secret");
    await editor.palette("Profine: Choose Hardware");
    const preset = page.locator(".quick-input-list .monaco-list-row", { hasText: "1x_t4" });
    await preset.waitFor();
    await editor.screenshot("8-hardware");
    await preset.click();
    await page.waitForTimeout(1000); // for the setting to be written
    await editor.palette("File: Revert File");
    await editor.palette("Profine: Profile");
    assert.match(await editor.message(/should cost/), /^1x_t4 on Modal should cost about \$/);
    await editor.screenshot("9-price");
    await editor.notification(/should cost/).getByRole("button", { name: "Run" }).click();
    assert.match(await editor.message(/costliest line/), /starved_cnn\.py:22/);
    await editor.screenshot("10-modal-profile");
  });

  step("benchmarks on Modal", async () => {
    fs.writeFileSync(path.join(editor.workspace, SCRIPT), ORIGINAL.replace(SLOW_LINE, FIXED_LINE));
    await editor.line(FIXED_LINE).waitFor();
    await editor.palette("Profine: Benchmark");
    await editor.notification(/should cost/).getByRole("button", { name: "Run" }).click();
    assert.match(await editor.message(/Compared with/), /^Faster: .* it trains the same/);
    const record = path.join(editor.workspace, "profine_output/benchmark/benchmark_comparison.json");
    assert.equal(JSON.parse(fs.readFileSync(record, "utf8")).hardware, "1x_t4");
  });
});
