import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";

import { findPrograms, inEnvironment, isFile } from "./programs";

const PREFIX = "server-";
const READY = "ready";
const OLDEST_PYTHON = "3.11";
const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";
// These would have an installer read from, or write to, another environment.
const REDIRECTING = /^(PYTHON.*|VIRTUAL_ENV|CONDA_PREFIX|PIP_(TARGET|PREFIX|ROOT|USER|PYTHON)|UV_(SYSTEM_)?PYTHON)$/i;
const UNUSED_FOR_MS = 7 * 24 * 3600 * 1000;

export interface Installation {
  /** Where to look for uv and Python. */
  searchPath: string[];
  preferredPython?: string;
  signal: AbortSignal;
  log(text: string): void;
}

/** The server's own virtual environment. Each build of the wheel gets a new one. */
export class ServerEnvironment {
  private readonly build: string;

  constructor(
    private readonly storage: string,
    private readonly wheel: string,
  ) {
    this.build = PREFIX + createHash("sha256").update(fs.readFileSync(wheel)).digest("hex").slice(0, 8);
  }

  /** Its interpreter, if it is installed. A base Python that was removed leaves a dead link. */
  python(): string | undefined {
    const folder = this.folders(this.build).find(
      (candidate) => isFile(path.join(candidate, READY)) && isFile(inEnvironment(candidate, "python")),
    );
    if (folder) {
      fs.writeFileSync(path.join(folder, READY), ""); // notes that it is in use
    }
    return folder && inEnvironment(folder, "python");
  }

  /** Whether the user has agreed to an installation before, for any build. */
  wasInstalled(): boolean {
    return this.folders(PREFIX).some((folder) => isFile(path.join(folder, READY)));
  }

  async install(how: Installation): Promise<string> {
    fs.mkdirSync(this.storage, { recursive: true });
    // Two windows may install at once, so each has its own folder.
    const folder = fs.mkdtempSync(path.join(this.storage, `${this.build}-`));
    const python = inEnvironment(folder, "python");
    try {
      const [uv] = findPrograms("uv", how.searchPath);
      if (uv) {
        await this.run(how, uv, "venv", "--no-project", "--python", `>=${OLDEST_PYTHON}`, folder);
        await this.run(how, uv, "pip", "install", "--python", python, this.wheel);
      } else {
        await this.run(how, await this.basePython(how), "-I", "-m", "venv", folder);
        // Compiling would double the time, mostly for code that is never imported.
        const flags = ["--no-input", "--no-user", "--no-compile", "--disable-pip-version-check"];
        await this.run(how, python, "-I", "-m", "pip", "install", ...flags, this.wheel);
      }
      await this.run(how, python, "-I", "-m", "profine_ls.lsp", "--help");
      fs.writeFileSync(path.join(folder, READY), "");
    } catch (error) {
      await remove(folder);
      throw error;
    }
    await Promise.all(this.folders(PREFIX).filter(isAbandoned).map(remove));
    return python;
  }

  private folders(prefix: string): string[] {
    const names = fs.existsSync(this.storage) ? fs.readdirSync(this.storage) : [];
    return names.filter((name) => name.startsWith(prefix)).map((name) => path.join(this.storage, name));
  }

  private async basePython(how: Installation): Promise<string> {
    const found = PYTHONS.flatMap((name) => findPrograms(name, how.searchPath));
    for (const python of [...found, ...(how.preferredPython ? [how.preferredPython] : [])]) {
      try {
        await this.run(how, python, "-I", "-c", `import ensurepip; ${IS_RECENT}`);
        return python;
      } catch {
        how.signal.throwIfAborted();
      }
    }
    throw new Error(`it needs uv, or Python ${OLDEST_PYTHON} or newer with its venv module, on the PATH`);
  }

  private run(how: Installation, program: string, ...words: string[]): Promise<void> {
    const inherited = Object.entries(process.env).filter(([name]) => !REDIRECTING.test(name) && !/^path$/i.test(name));
    const env = {
      ...Object.fromEntries(inherited),
      PATH: how.searchPath.join(path.delimiter),
      UV_PYTHON_INSTALL_DIR: path.join(this.storage, "python"),
    };
    how.log(`> ${[program, ...words].join(" ")}\n`);
    // Not from the workspace, whose files configure uv and pyenv.
    const child = spawn(program, words, { cwd: this.storage, env, signal: how.signal, windowsHide: true });
    child.stdin.end();
    let complaints = "";
    child.stdout.on("data", (data: Buffer) => {
      how.log(data.toString());
    });
    child.stderr.on("data", (data: Buffer) => {
      complaints += data.toString();
      how.log(data.toString());
    });
    return new Promise((resolve, reject) => {
      child.on("error", reject);
      child.on("close", (code) => {
        if (code === 0) {
          resolve();
        } else {
          const cause = complaints.trim().split("\n").at(-1) ?? "";
          reject(new Error(`${path.basename(program)} failed. ${cause.trim()}`));
        }
      });
    });
  }
}

/** Another window may still run an older build, or be installing this one. */
function isAbandoned(folder: string): boolean {
  const marker = path.join(folder, READY);
  return Date.now() - fs.statSync(isFile(marker) ? marker : folder).mtimeMs > UNUSED_FOR_MS;
}

async function remove(folder: string): Promise<void> {
  await fs.promises.rm(folder, { recursive: true, force: true, maxRetries: 5 }).catch(() => undefined);
}
