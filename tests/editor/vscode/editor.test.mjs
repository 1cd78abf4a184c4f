// A new user's path through the product. The steps share an editor, because it is slow to start.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";

import { Editor, REPOSITORY, missingTools } from "./harness.mjs";
import { startHosts, startLlm, startModal } from "./services.mjs";

const SCRIPT = "starved_cnn.py";
const ORIGINAL = fs.readFileSync(path.join(REPOSITORY, "examples", SCRIPT), "utf8");
const SLOW_LINE = "image = torch.tensor(planes)";
const FIXED_LINE = "image = torch.tensor(np.array(planes))";
// Fewer rules and steps keep the runs short.
const SETTINGS = '[tool.profine]\nselect = ["tensor_from_arrays"]\nsteps = 24\n';
const STACKING = "import numpy as np\nimport torch\nx = torch.tensor([np.ones(2), np.ones(2)])\n";
const CRASHING = 'import os, sys\nimport torch\nraise KeyError(f"{sys.argv[1:]} {os.environ[\'DATA\']} {os.environ[\'MODE\']}")\n';
const WATCHED = `import os, sys, time
import torch

model = torch.nn.Linear(4, 1)
for step in range(50_000):
    time.sleep(0.002 if step < 300 else 0.010)
    time.sleep(0.002)
    model(torch.randn(8, 4)).square().mean().backward()
    if step % 100 == 99:
        print(f"step {step + 1}")
    if os.path.exists("enough"):
        break
open("saved.txt", "w").write(sys.argv[1])
`;
const HEAT = ".glyph-margin-widgets [class*='TextEditorDecorationType']";
const RUN_MS = 400_000;
const SLOW = { skip: !process.env.SLOW && "left to `make test-slow`" };

describe("Profine in VS Code", { skip: missingTools() }, () => {
  let editor, modal, llm, hosts;
  let failed = false;

  function step(name, body, options = {}) {
    it(name, options, async () => {
      assert.ok(!failed, "an earlier step failed");
      try {
        await body(editor.page);
      } catch (error) {
        failed = true;
        await editor.screenshot(`failed-${name.replace(/\W+/g, "-")}`);
        throw error;
      }
      await editor.page.keyboard.press("Escape");
      await editor.palette("Notifications: Clear All Notifications");
    });
  }

  const lens = (text) => editor.page.locator(".codelens-decoration a", { hasText: text }).first();
  const row = (text) => editor.page.locator(".sidebar .monaco-list-row", { hasText: text }).first();
  const stored = (file) => JSON.parse(fs.readFileSync(editor.path(file), "utf8"));

  before(async () => {
    editor = new Editor();
    editor.write(SCRIPT, ORIGINAL);
    editor.write("pyproject.toml", SETTINGS);
    editor.write("plain.py", "print('no torch here')\n");
    editor.write("first.py", `${STACKING}import second\n`);
    editor.write("second.py", STACKING);
    editor.write("crashing.py", CRASHING);
    const launch = { name: "Crash", type: "debugpy", program: "${workspaceFolder}/crashing.py" };
    const configurations = [{ ...launch, args: ["--rate", "3"], env: { DATA: "somewhere" }, envFile: ".env" }];
    editor.write(".env", "DATA=overridden\nMODE=quick\n");
    editor.write(".vscode/launch.json", JSON.stringify({ configurations }));
    // A second project, with the costs that a GPU measured.
    fs.cpSync(path.join(REPOSITORY, "examples/char_lm"), editor.path("char_lm"), { recursive: true });
    editor.write("char_lm/pyproject.toml", "[tool.profine]\nsteps = 8\n");
    const trace = path.join(REPOSITORY, "tests/data/traces/char_lm.json.gz");
    execFileSync(path.join(REPOSITORY, ".venv/bin/profine"), ["import-trace", trace], { cwd: editor.path("char_lm") });
    // Whatever an untrusted workspace could hope to have run.
    for (const name of ["profine-ls", "python", "python3", "uv"]) {
      editor.write(`.venv/bin/${name}`, `#!/bin/sh\ntouch '${editor.path("sprung")}'\n`, 0o755);
    }
    const traps = { "profine.serverPath": ".venv/bin/profine-ls", "profine.python": ".venv/bin/python" };
    editor.write(".vscode/settings.json", JSON.stringify(traps));
    modal = await startModal();
    llm = await startLlm({ summary: "The widest product. <b>Halve it</b>", notes: [] });
    hosts = process.getuid() === 0 ? await startHosts(editor.home) : undefined;
    const folders = [editor.path(".venv/bin"), ...(hosts ? [hosts.programs] : []), process.env.PATH];
    await editor.start({ ...modal.variables, PATH: folders.join(path.delimiter), HOME: hosts?.home ?? process.env.HOME });
  });

  after(async () => {
    hosts?.stop();
    modal?.stop();
    llm?.stop();
    await editor?.stop();
  });

  step("leaves a file without torch alone", async (page) => {
    await editor.open("plain.py");
    await editor.palette("Profine: Show Output"); // so the extension is surely active
    await page.locator(".part.panel .view-lines").waitFor();
    assert.equal(await page.locator(".notification-list-item, .codelens-decoration, .editor-actions .codicon-pulse").count(), 0);
    assert.ok(!fs.existsSync(editor.storage));
    await editor.palette("View: Toggle Panel Visibility");
  });

  step("installs its server with consent, and marks the slow pattern", async (page) => {
    await editor.open(SCRIPT);
    await editor.message(/^Install Profine's language server\?/);
    await editor.screenshot("consent");
    assert.ok(!fs.existsSync(editor.storage));
    await editor.press(/^Install/, "Install");
    await page.locator(".squiggly-warning").first().waitFor({ timeout: RUN_MS });
    assert.equal(editor.serverProcesses().length, 1);
  });

  step("runs nothing in Restricted Mode, until the workspace is trusted", async (page) => {
    await editor.palette("Profine: Profile");
    await editor.message(/runs nothing in a workspace that you have not trusted/);
    await editor.screenshot("restricted");
    assert.ok(!fs.existsSync(editor.path("sprung")));

    fs.rmSync(editor.path(".venv"), { recursive: true });
    editor.write(".vscode/settings.json", "{}");
    const [restricted] = editor.serverProcesses();
    await editor.press(/not trusted/, "Manage Trust");
    await page.getByRole("button", { name: /^Trust/ }).first().click();
    await editor.until(() => editor.serverProcesses().some((id) => id !== restricted));
    await page.keyboard.press("Escape");
    await editor.open(SCRIPT);
  });

  step("asks how to run the script, and cancels from the notification", async (page) => {
    await editor.palette("Profine: Profile");
    await editor.answer(`Arguments for ${SCRIPT}`, "--size 'tiny'");
    await editor.pick("This machine");
    await editor.press(/Profiling/, "Cancel");
    await editor.notification(/Profiling/).waitFor({ state: "detached" });
    await page.waitForTimeout(1500);
    assert.equal(await page.locator(".notification-list-item").count(), 0);
    assert.ok(!fs.existsSync(editor.path("profine_output/profile")));
  });

  step("recovers from a server that is killed during a run", async (page) => {
    await editor.palette("Profine: Profile");
    await editor.message(/Profiling/);
    const [killed] = editor.serverProcesses();
    process.kill(killed, "SIGKILL");
    await editor.message(/server stopped, and the run ended with it/);
    await editor.until(() => editor.serverProcesses().some((id) => id !== killed));
    await editor.goTo(22, 22);
    await page.locator(".squiggly-warning").first().waitFor();
  });

  step("profiles from the title bar, with the remembered answers", async (page) => {
    await editor.goTo(50, 5);
    await page.locator(".editor-actions").getByRole("button", { name: "Optimize", exact: true }).waitFor();
    await page.locator(".editor-actions").getByRole("button", { name: "Profile", exact: true }).click();
    assert.match(await editor.message(/costliest line/, RUN_MS), /starved_cnn\.py:22: [\d.]+ ms, \d+% of the run/);
    assert.deepEqual(stored("profine_output/profile/profile_record.json").arguments, ["--size", "tiny"]);
    await lens(/Last\sprofile/).waitFor();
    await editor.screenshot("profiled");
  });

  step("shows heat, hints and a hover, and hides them on request", async (page) => {
    await page.locator(".activitybar").getByRole("tab", { name: "Profine" }).click();
    await row("torch.tensor(planes)").click();
    await page.locator(".statusbar", { hasText: "Ln 22," }).waitFor();
    const hint = editor.line(SLOW_LINE).filter({ hasText: /[\d.]+\sms\s·\s\d+%/ });
    const hover = await editor.hover(22, 22, "Benchmark, then apply");
    assert.match(await hover.innerText(), /[\d.]+ ms · \d+% of the run\. Its time is mostly loading/);
    await editor.screenshot("hover");
    await page.keyboard.press("Escape");
    for (const state of ["detached", "attached"]) {
      await editor.palette("Profine: Toggle Costs");
      await hint.waitFor({ state });
      await page.locator(HEAT).first().waitFor({ state });
    }
  });

  step("previews a fix that needs proof, and marks the cost of a changed line as stale", async (page) => {
    await editor.goTo(22, 22);
    await editor.quickFix("Preview");
    await editor.screenshot("quick-fix");
    await page.keyboard.press("Escape");
    await (await editor.hover(22, 22, "Preview")).getByText("Preview").click();
    await page.locator(".monaco-diff-editor .line-insert").first().waitFor();
    await editor.screenshot("preview");
    const offer = editor.notification(/needs proof/);
    await offer.getByRole("button", { name: "Benchmark, then apply" }).waitFor();
    assert.equal(await offer.getByRole("button", { name: "Apply", exact: true }).count(), 0);
    await editor.palette("View: Close Editor");
    await page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.goTo(22, 9);
    await page.keyboard.press("Shift+End");
    await page.keyboard.insertText(FIXED_LINE);
    await editor.line(FIXED_LINE).filter({ hasText: "stale:" }).waitFor();
    await editor.screenshot("stale");
    assert.equal(fs.readFileSync(editor.path(SCRIPT), "utf8"), ORIGINAL);
  });

  step("benchmarks the unsaved fix against the profiled code", async () => {
    await editor.palette("Profine: Benchmark");
    const verdict = await editor.message(/Compared with/, RUN_MS);
    assert.match(verdict, /^Faster: .* it trains the same\. Compared with the code at the profile of/);
  }, SLOW);

  step("optimizes, and applies the result on request", async () => {
    await editor.palette("File: Revert File");
    await editor.line(SLOW_LINE).waitFor();
    await editor.palette("Profine: Optimize");
    assert.match(await editor.message(/Kept/, RUN_MS), /^Faster: .* Kept: tensor_from_arrays/);
    await editor.screenshot("optimize");
    await editor.press(/Kept/, "Apply");
    await editor.line(FIXED_LINE).waitFor();
  });

  step("keeps the proven edit at hand in the side view", async () => {
    await row("What Optimize kept").waitFor({ state: "detached" });
    await editor.palette("File: Revert File");
    await row("What Optimize kept").click();
    await editor.press(/When it was benchmarked: Faster/, "Apply");
    await editor.page.locator(".monaco-diff-editor").waitFor({ state: "detached" });
    await editor.line(FIXED_LINE).waitFor();
  });

  step("shows the report, whose lines jump to the source", async (page) => {
    await editor.goTo(50, 5);
    await lens(/Last\sbenchmark:\sfaster/).click();
    assert.match(await editor.report.locator("h1").innerText(), /^Faster: /);
    await editor.screenshot("report");
    await editor.screenshotInHighContrast("report");
    const link = editor.report.getByRole("link", { name: `${SCRIPT}:22` }).first();
    await link.click();
    await page.locator(".statusbar", { hasText: "Ln 22," }).waitFor();

    await editor.palette("Insert Line Above");
    await page.locator(".statusbar", { hasText: "Ln 22, Col 9" }).waitFor();
    await link.click();
    await page.locator(".statusbar", { hasText: "Ln 23," }).waitFor();
    await editor.goTo(23, 1);
    await editor.palette("Delete Line");
    await link.click();
    await editor.message(/no longer in the code/);
    await editor.palette("Notifications: Clear All Notifications");
    await editor.report.locator("summary", { hasText: /^Lines$/ }).click();
    await editor.report.locator(".listing td.source").first().scrollIntoViewIfNeeded();
    await editor.screenshot("report-lines");
  });

  step("compares two runs from the side view", async (page) => {
    // Optimize used the earlier profile, so there is only one so far.
    await page.locator(".tab", { hasText: SCRIPT }).first().click();
    await editor.palette("File: Revert File");
    await editor.palette("Profine: Profile");
    await page.locator(".sidebar .monaco-list-row", { hasText: "a step" }).nth(1).waitFor({ timeout: RUN_MS });
    await row("a step").hover();
    await row("a step").getByRole("button", { name: "Compare Runs" }).click();
    await editor.pick("a step");
    await editor.report.getByText("The mean step took").waitFor();
    await editor.screenshot("compare");
    await page.locator(".tab", { hasText: "Profine Report" }).click({ button: "middle" });
    await editor.palette("File: Revert File");
  });

  step("applies a fix in two files, as one undo", async (page) => {
    const changed = page.locator(".tab.dirty");
    await editor.open("second.py");
    await editor.open("first.py");
    await editor.goTo(3, 8);
    await page.locator(".squiggly-warning").first().waitFor();
    await (await editor.quickFix(/Preview.*in 2 files/)).click();
    await page.locator(".multiDiffEntry").nth(1).waitFor();
    await editor.screenshot("preview-files");
    await editor.press(/not been benchmarked/, "Apply");
    await page.locator(".tab", { hasText: "2 files" }).waitFor({ state: "detached" });
    await editor.open("first.py");
    await editor.line("np.array([").waitFor();
    await editor.open("second.py");
    await editor.line("np.array([").waitFor();

    await page.keyboard.press("Control+z");
    await editor.line("torch.tensor([").waitFor();
    await editor.open("first.py");
    await editor.line("torch.tensor([").waitFor();
    await changed.first().waitFor({ state: "detached" });
  });

  step("marks a crash on its line, in a run that launch.json set up", async (page) => {
    await editor.open("crashing.py");
    await editor.palette("Profine: Profile");
    await editor.message(/crashing\.py:3: The script crashed: KeyError: "\['--rate', '3'\] somewhere quick"/);
    await page.locator(".squiggly-error").waitFor();
    await editor.hover(3, 3, "The script crashed");
    await editor.screenshot("crash");
    await editor.press(/The script crashed/, "Change Run Options");
    await editor.answer("It starts in my café 100%25/.", "--rate 4");
    await editor.pick("This machine");
    await editor.message(/KeyError: "\['--rate', '4'\]/);
  });

  step("shows a GPU's costs in an imported file", async () => {
    await editor.open("char_lm/model.py");
    await editor.goTo(41, 12);
    await lens(/Profile\sLayer/).waitFor(); // it moves the lines, which would close the hover
    const hover = await editor.hover(41, 12, "Forward");
    assert.match(await hover.innerText(), /Device 6\.14 ms/);
    await row("scaled_dot_product_attention").waitFor();
    await editor.screenshot("gpu");
  });

  step("explains a hot line, after showing what it would send", async (page) => {
    await (await editor.hover(41, 12, "Explain")).getByText("Explain this bottleneck").click();
    await editor.pick("OpenAI-compatible");
    await editor.answer("base URL", llm.url);
    await editor.answer("API key", "key-of-this-test");
    await editor.press(/^A request to tiny/, "Show Request");
    await editor.line("===== System prompt").waitFor();
    await editor.screenshot("llm-request");
    assert.deepEqual(llm.prompts, []);
    await editor.press(/^A request to tiny/, "Send");
    await editor.report.getByText("The widest product. <b>Halve it</b>").waitFor();
    await editor.screenshot("llm-explanation");
    assert.match(llm.prompts[0], /F\.gelu/);
    await page.locator(".tab", { hasText: "model.py" }).click();
    await editor.palette("View: Close All Editor Groups");
    await editor.palette("Profine: Choose LLM"); // later searches would wait for leave to ask it
    await editor.pick("No LLM");
  });

  step("profiles from model.py, and then one module with nothing typed", async () => {
    await editor.open("char_lm/model.py");
    await editor.palette("Profine: Profile");
    await editor.answer("Arguments for train.py", "");
    await editor.message(/costliest line/, RUN_MS);
    await editor.goTo(10, 1);
    await lens(/Profile\sAttention/).click();
    assert.match(await editor.message(/of Attention takes/, RUN_MS), /The costliest line is model\.py:\d+/);
    await editor.press(/of Attention takes/, "Report");
    await editor.report.getByText("model.py:Attention").first().waitFor();
    await editor.screenshot("module");
    await editor.page.locator(".tab", { hasText: "Profine Report" }).click({ button: "middle" });
  });

  step("opens the example from the walkthrough", async (page) => {
    await editor.palette("Welcome: Open Walkthrough");
    await editor.pick("Profine");
    await page.getByText("Profile the example").first().click();
    await page.getByRole("button", { name: "Open the Example" }).click();
    await lens("Optimize").waitFor();
    await editor.screenshot("walkthrough");
    await editor.palette("View: Close All Editor Groups");
  });

  step("runs the real training in a terminal, beside its live view", async (page) => {
    editor.write("watched.py", WATCHED);
    await editor.open("watched.py");
    await editor.line("saved.txt").waitFor();
    await editor.palette("Profine: Run and Watch Training");
    await editor.answer("Arguments for watched.py", "'a b'");
    await editor.report.getByText(/from step [\d,]+, this line takes/).waitFor();
    await editor.report.getByText(/Step [\d,]+ of 50,000, .* left/).waitFor();
    await editor.screenshot("watch");
    editor.write("enough", "");
    await editor.report.getByText(/It took [\d,]+ steps/).waitFor();
    assert.equal(fs.readFileSync(editor.path("saved.txt"), "utf8"), "a b");
    await editor.screenshot("watched");
    await editor.palette("View: Close All Editor Groups");
    await page.locator(".part.panel .codicon-panel-close").click();
  });

  for (const [runner, hardware] of [["ssh", "ssh:box"], ["slurm", "slurm"]]) {
    const offline = { skip: process.getuid() !== 0 && "the hosts are namespaces, which need root" };
    const last = () => stored("profine_output/benchmark/benchmark_comparison.json");

    step(`profiles on ${hardware}`, async () => {
      const python = JSON.stringify(path.join(REPOSITORY, ".venv/bin/python"));
      editor.write("pyproject.toml", `${SETTINGS}${runner}.python = ${python}\n`);
      await editor.open(SCRIPT);
      await editor.palette("Profine: Choose Hardware");
      await editor.pick(hardware);
      await editor.until(() => fs.readFileSync(editor.path(".vscode/settings.json"), "utf8").includes(hardware));
      await editor.palette("Profine: Profile");
      assert.match(await editor.message(/costliest line/, RUN_MS), /starved_cnn\.py:22/);
      assert.equal(stored("profine_output/profile/profile_record.json").hardware, hardware);
    }, offline);

    step(`optimizes and benchmarks on ${hardware}`, async () => {
      await editor.palette("Profine: Optimize");
      assert.match(await editor.message(/Kept/, RUN_MS), /^Faster: /);
      assert.equal(last().hardware, hardware);
      await editor.press(/Kept/, "Apply");
      await editor.line(FIXED_LINE).waitFor();
      await editor.palette("Profine: Benchmark");
      assert.match(await editor.message(/Compared with/, RUN_MS), /^Faster: /);
      assert.deepEqual([last().hardware, last().candidate.name], [hardware, "the current code"]);
      await editor.palette("File: Revert File");
    }, SLOW.skip ? SLOW : offline);
  }

  step("profiles on Modal, with no torch on this side", async () => {
    editor.write("pyproject.toml", `${SETTINGS}python = "no-such-python"\n`);
    await editor.open(SCRIPT);
    await editor.palette("Profine: Set Modal Token");
    await editor.answer("The token's id", "ak-dummy");
    await editor.answer("The token's secret", "as-not-a-real-secret");
    await editor.palette("Profine: Choose Hardware");
    await editor.pick("1x_t4");
    await editor.until(() => fs.readFileSync(editor.path(".vscode/settings.json"), "utf8").includes("1x_t4"));
    await editor.palette("Profine: Profile");
    assert.match(await editor.message(/should cost/), /^1x_t4 on Modal should cost about \$/);
    await editor.screenshot("price");
    await editor.press(/should cost/, "Run");
    assert.match(await editor.message(/costliest line/, RUN_MS), /starved_cnn\.py:22/);
  });

  step("keeps launch.json's envFile from Modal", async () => {
    await editor.open("crashing.py");
    await editor.palette("Profine: Profile");
    await editor.message(/Modal does not get MODE\./);
    await editor.screenshot("variables");
    await editor.press(/should cost/, "Run");
    await editor.message(/The script crashed: KeyError: 'MODE'/, RUN_MS);
    await editor.open(SCRIPT);
  });

  step("benchmarks on Modal", async () => {
    editor.write(SCRIPT, ORIGINAL.replace(SLOW_LINE, FIXED_LINE));
    await editor.goTo(22, 1);
    await editor.line(FIXED_LINE).waitFor();
    await editor.palette("Profine: Benchmark");
    await editor.press(/should cost/, "Run");
    assert.match(await editor.message(/Compared with/, RUN_MS), /^Faster: .* it trains the same/);
    assert.equal(stored("profine_output/benchmark/benchmark_comparison.json").hardware, "1x_t4");
  }, SLOW);
});
