// Stand-ins on 127.0.0.1 for the services that the editor test uses.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";

import { REPOSITORY } from "./harness.mjs";

/** Starts the stand-in for Modal. Returns the variables that lead to it, and a way to stop it. */
export async function startModal() {
  const options = { cwd: path.join(REPOSITORY, "tests/helpers"), stdio: ["pipe", "pipe", "inherit"] };
  const server = spawn(path.join(REPOSITORY, ".venv/bin/python"), ["-m", "modal_loopback.server"], options);
  const [line] = await once(server.stdout, "data");
  return { variables: JSON.parse(line), stop: () => server.stdin.end() };
}

/** Starts sshd and Slurm on hosts that share a folder. Returns where their commands are, and a home that knows them. */
export async function startHosts(shared) {
  const options = { cwd: path.join(REPOSITORY, "tests/helpers"), stdio: ["pipe", "pipe", "inherit"] };
  const hosts = spawn(path.join(REPOSITORY, ".venv/bin/python"), ["cluster.py", shared], options);
  const programs = String((await once(hosts.stdout, "data"))[0]).trim();
  const home = path.join(shared, "home");
  fs.mkdirSync(path.join(home, ".ssh"), { recursive: true });
  fs.copyFileSync(path.join(programs, "../ssh_config"), path.join(home, ".ssh/config"));
  return { programs, home, stop: () => hosts.stdin.end() };
}

/** Starts an OpenAI-compatible server with one model, which always gives the same answer. */
export async function startLlm(answer) {
  const prompts = [];
  const server = http.createServer(async (request, response) => {
    if (request.method === "POST") {
      prompts.push((await json(request)).messages.at(-1).content);
    }
    const choices = [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: JSON.stringify(answer) } }];
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(request.method === "POST" ? { choices } : { data: [{ id: "tiny" }] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}/v1`, prompts, stop: () => server.close() };
}
