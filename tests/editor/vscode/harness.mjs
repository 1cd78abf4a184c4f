// A real VS Code (code-server) in a real browser, with the packaged extension installed.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const REPOSITORY = fileURLToPath(new URL("../../..", import.meta.url));
const SCREENSHOTS = path.join(REPOSITORY, "test-results");
const CODE_SERVER = process.env.CODE_SERVER || path.join(REPOSITORY, ".tools", "code-server");
const ENTRY = path.join(CODE_SERVER, "share", "code-server", "out", "node", "entry.js");
const BROWSER = process.env.CHROMIUM || onPath(["chromium", "chromium-browser", "google-chrome"]);

const QUIET_EDITOR = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.autoUpdate": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "json.schemaDownload.enable": false,
  "remote.autoForwardPorts": false,
  "security.workspace.trust.startupPrompt": "never",
  "telemetry.telemetryLevel": "off",
  "update.mode": "none",
  "window.autoDetectColorScheme": true,
  "workbench.enableExperiments": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
};

function onPath(names) {
  const folders = process.env.PATH.split(path.delimiter);
  return names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(fs.existsSync);
}

function ownVariables() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(MODAL|HF|OPENAI|ANTHROPIC)_/.test(name)));
}

/** Why the editor cannot be tested on this machine, or false. In CI that is an error. */
export function missingTools() {
  const missing =
    (!fs.existsSync(ENTRY) && "code-server is not installed; see docs/development.md") ||
    (!BROWSER && "no Chromium or Chrome is on the PATH");
  if (missing && process.env.CI) {
    throw new Error(missing);
  }
  return missing;
}

export class Editor {
  /** `settings` are the user's own, and `extensions` are the folders of further ones. */
  constructor(settings = {}, extensions = []) {
    this.extensions = extensions;
    this.settings = { ...QUIET_EDITOR, ...settings };
    this.home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "vscode-")));
    this.workspace = path.join(this.home, "my café 100%25"); // each of these has broken a link
    this.storage = path.join(this.home, "data/User/globalStorage/profine.profine");
    fs.mkdirSync(this.workspace);
  }

  path(name) {
    return path.join(this.workspace, name);
  }

  write(name, text, mode) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text, { mode });
  }

  /** The ids of this editor's language servers. */
  serverProcesses() {
    const rows = execFileSync("ps", ["-ww", "-eo", "pid,args"], { encoding: "utf8" }).split("\n");
    return rows.filter((row) => row.includes(this.storage) && row.includes("profine_ls.lsp")).map((row) => parseInt(row));
  }

  /** `variables` reach the language server. */
  async start(variables = {}) {
    const url = await this.#startServer(variables);
    this.browser = await chromium.launch({
      executablePath: BROWSER,
      args: [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
      ],
    });
    const viewport = { width: 1280, height: 800 };
    // A spinning progress bar would take a core away from the script.
    const looks = { viewport, locale: "en-US", reducedMotion: "reduce", colorScheme: "dark" };
    const context = await this.browser.newContext(looks);
    this.page = await context.newPage();
    this.page.setDefaultTimeout(60_000);
    await this.page.goto(`${url}?folder=${encodeURIComponent(this.workspace)}`);
    await this.page.locator(".monaco-workbench").waitFor();
  }

  async stop() {
    await this.browser?.close();
    if (this.server) {
      process.kill(-this.server.pid, "SIGTERM");
    }
    fs.rmSync(this.home, { recursive: true, force: true, maxRetries: 10 });
  }

  async open(name) {
    await this.#quickInput("Control+p", this.path(name));
    // Until the list is filtered, it may show the walkthrough's file of the same name.
    const rows = this.page.locator(".quick-input-list .monaco-list-row", { hasNotText: "globalStorage" });
    await rows.filter({ hasText: path.basename(name) }).first().click();
    await this.page.locator(".tab.active", { hasText: path.basename(name) }).waitFor();
  }

  async palette(title) {
    await this.#quickInput("F1", `>${title}`);
    await this.pick(title);
  }

  async pick(text) {
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: text }).first().click();
  }

  async press(pattern, button) {
    await this.notification(pattern).getByRole("button", { name: button, exact: true }).click();
  }

  async quickFix(title) {
    await this.page.keyboard.press("Control+.");
    const fix = this.page.locator(".action-widget .monaco-list-row", { hasText: title }).first();
    await this.pointAt(fix);
    return fix;
  }

  async hover(line, column, text) {
    await this.goTo(line, column);
    await this.palette("Show or Focus Hover");
    const hover = this.page.locator(".monaco-hover", { hasText: text });
    await hover.waitFor();
    return hover;
  }

  get report() {
    return this.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  }

  async answer(prompt, text) {
    await this.page.locator(".quick-input-widget", { hasText: prompt }).waitFor();
    await this.page.locator(".quick-input-box input").fill(text);
    await this.page.keyboard.press("Enter");
  }

  async goTo(line, column) {
    await this.#quickInput("Control+g", `:${line}:${column}`);
    await this.page.locator(".quick-input-list", { hasText: String(line) }).waitFor();
    await this.page.keyboard.press("Enter");
  }

  line(text) {
    // The editor draws spaces as non-breaking ones.
    const pattern = text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replaceAll(" ", "\\s");
    return this.page.locator(".view-line", { hasText: new RegExp(pattern) }).first();
  }

  notification(pattern) {
    const has = this.page.locator(".notification-list-item-message", { hasText: pattern });
    return this.page.locator(".notification-list-item", { has }).first();
  }

  async message(pattern, timeout = 60_000) {
    const failure = this.page.locator(".notification-list-item", { has: this.page.locator(".codicon-error") });
    const shown = this.notification(pattern).or(failure).first();
    await shown.waitFor({ timeout });
    const text = await shown.locator(".notification-list-item-message").innerText();
    assert.match(text, pattern);
    return text;
  }

  async pointAt(locator) {
    let box;
    while (!(box = await locator.boundingBox())) {
      await this.page.waitForTimeout(100); // the editor is redrawing it
    }
    await this.page.mouse.move(box.x + box.width / 2, box.y + box.height / 2, { steps: 3 });
  }

  async until(condition) {
    for (const deadline = Date.now() + 60_000; !condition(); await this.page.waitForTimeout(100)) {
      assert.ok(Date.now() < deadline, `never true: ${condition}`);
    }
  }

  /** In both themes. */
  async screenshot(name) {
    await this.#capture(`${name}-dark`);
    await this.#look({ colorScheme: "light" }, "vs");
    await this.#capture(`${name}-light`);
    await this.#look({ colorScheme: "dark" }, "vs-dark");
  }

  async screenshotInHighContrast(name) {
    await this.#look({ forcedColors: "active" }, "hc-black");
    await this.#capture(`${name}-high-contrast`);
    await this.#look({ forcedColors: "none" }, "vs-dark");
  }

  async #look(media, theme) {
    await this.page.emulateMedia(media);
    await this.page.locator(`.monaco-workbench.${theme}`).waitFor();
  }

  async #capture(name) {
    await this.page.waitForTimeout(300);
    await this.page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`) });
  }

  async #quickInput(key, text) {
    // An editor that is still opening takes the focus, which closes the input again.
    for (let attempt = 1; ; attempt++) {
      await this.page.keyboard.press(key);
      try {
        return await this.page.locator(".quick-input-box input").fill(text, { timeout: 3000 });
      } catch (error) {
        assert.ok(attempt < 10, error);
      }
    }
  }

  #startServer(variables) {
    const inHome = (name) => path.join(this.home, name);
    fs.mkdirSync(inHome("data/User"), { recursive: true });
    fs.writeFileSync(inHome("data/User/settings.json"), JSON.stringify(this.settings));
    fs.writeFileSync(inHome("config.yaml"), "auth: none\ncert: false\n");

    const node = path.join(CODE_SERVER, "bin", "node");
    const common = [ENTRY, "--config", inHome("config.yaml"), "--user-data-dir", inHome("data")];
    common.push("--extensions-dir", inHome("extensions"));
    const env = { ...ownVariables(), ...variables, EXTENSIONS_GALLERY: "{}", OMP_NUM_THREADS: "1" };
    // Scripts find torch in the active environment, which holds a server too: the PATH must not lead there.
    env.VIRTUAL_ENV = path.join(REPOSITORY, ".venv");
    const folders = env.PATH.split(path.delimiter);
    env.PATH = folders.filter((folder) => !folder.startsWith(env.VIRTUAL_ENV)).join(path.delimiter);
    env.VSCODE_CLI = "1"; // or else a login shell runs, and its PATH replaces this one
    env.XDG_DATA_HOME = env.XDG_CONFIG_HOME = inHome("xdg");
    for (const folder of this.extensions) {
      fs.cpSync(folder, inHome(`extensions/${path.basename(folder)}`), { recursive: true });
    }
    execFileSync(node, [...common, "--install-extension", path.join(REPOSITORY, "dist/profine.vsix")], { env });

    const offline = ["telemetry", "update-check", "proxy", "getting-started-override"];
    const flags = ["--bind-addr", "127.0.0.1:0", ...offline.map((name) => `--disable-${name}`)];
    this.server = spawn(node, [...common, ...flags], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
    return new Promise((resolve, reject) => {
      this.server.on("exit", (code) => reject(new Error(`code-server exited with ${code}`)));
      this.server.stdout.on("data", (data) => {
        const listening = /listening on (http:\S+)/.exec(data);
        if (listening) {
          resolve(listening[1]);
        }
      });
    });
  }
}
