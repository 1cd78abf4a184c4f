// A real VS Code (code-server) in a real browser, with the packaged extension installed.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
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
  "telemetry.telemetryLevel": "off",
  "update.mode": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.enableExperiments": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
};

function onPath(names) {
  const folders = process.env.PATH.split(path.delimiter);
  return names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(fs.existsSync);
}

function ownVariables() {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(MODAL|HF)_/.test(name)));
}

/** Starts the stand-in for Modal. Returns the variables that lead to it, and a way to stop it. */
export async function startModal() {
  const options = { cwd: path.join(REPOSITORY, "tests"), stdio: ["pipe", "pipe", "inherit"] };
  const server = spawn(path.join(REPOSITORY, ".venv/bin/python"), ["-m", "modal_loopback.server"], options);
  const [line] = await once(server.stdout, "data");
  return { variables: JSON.parse(line), stop: () => server.stdin.end() };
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
  constructor() {
    this.home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "vscode-")));
    this.workspace = path.join(this.home, "project");
    fs.mkdirSync(this.workspace);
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
    const viewport = { width: 1400, height: 800 };
    // A spinning progress bar would take a core away from the script.
    const context = await this.browser.newContext({ viewport, locale: "en-US", reducedMotion: "reduce" });
    this.page = await context.newPage();
    this.page.setDefaultTimeout(60_000);
    await this.page.goto(`${url}?folder=${this.workspace}`);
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
    await this.page.getByRole("treeitem", { name }).first().dblclick();
    await this.page.locator(".tab.active", { hasText: name }).waitFor();
  }

  async palette(title) {
    await this.#quickInput("F1", `>${title}`);
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: title }).first().click();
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
    return this.page.locator(".notification-list-item", { hasText: pattern }).first();
  }

  async message(pattern) {
    const failure = this.page.locator(".notification-list-item", { has: this.page.locator(".codicon-error") });
    const shown = this.notification(pattern).or(failure).first();
    await shown.waitFor({ timeout: 400_000 });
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

  async screenshot(name) {
    await this.page.waitForTimeout(400);
    await this.page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`) });
  }

  async #quickInput(key, text) {
    await this.page.keyboard.press(key);
    await this.page.locator(".quick-input-box input").fill(text);
  }

  #startServer(variables) {
    const inHome = (name) => path.join(this.home, name);
    const machine = { "profine.serverPath": path.join(REPOSITORY, ".venv/bin/profine-ls") };
    for (const [scope, settings] of Object.entries({ User: QUIET_EDITOR, Machine: machine })) {
      fs.mkdirSync(inHome(`data/${scope}`), { recursive: true });
      fs.writeFileSync(inHome(`data/${scope}/settings.json`), JSON.stringify(settings));
    }
    fs.writeFileSync(inHome("config.yaml"), "auth: none\ncert: false\n");

    const node = path.join(CODE_SERVER, "bin", "node");
    const common = [ENTRY, "--config", inHome("config.yaml"), "--user-data-dir", inHome("data")];
    common.push("--extensions-dir", inHome("extensions"));
    const env = { ...ownVariables(), ...variables, EXTENSIONS_GALLERY: "{}", OMP_NUM_THREADS: "1" };
    env.XDG_DATA_HOME = env.XDG_CONFIG_HOME = inHome("xdg");
    execFileSync(node, [...common, "--install-extension", path.join(REPOSITORY, "dist/profine.vsix")], { env });

    const offline = ["telemetry", "update-check", "proxy", "getting-started-override", "workspace-trust"];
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
