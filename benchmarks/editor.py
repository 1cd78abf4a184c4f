"""The language server's start-up, its answers during a run, and its memory over many edits."""

import itertools
import json
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from commands import EXAMPLES

ROUNDS, REQUESTS, EDITS = 21, 60, 10_000
MAX_START, MAX_SLOWDOWN, MAX_GROWTH = 2.0, 3.0, 1.1

SCRIPT, SLOW_LINE = "starved_cnn.py", 22
WITH_A_SAFE_FIX = "pair = torch.tensor([np.ones(2), np.ones(2)])\n"
PROFINE = [sys.executable, "-m", "profine_ls.lsp"]
BARE = """
from lsprotocol import types
from pygls.lsp.server import LanguageServer
server = LanguageServer("bare", "1")
@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params):
    start = types.Position(0, 0)
    found = [types.Diagnostic(types.Range(start, start), "here")]
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(params.text_document.uri, found))
server.start_io()
"""

Message = dict[str, Any]


class Client:
    """Plain JSON-RPC, since a full client's own work would be timed with the server's."""

    def __init__(self, command: list[str], root: Path) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._inbox: queue.Queue[Message] = queue.Queue()
        self._numbers = itertools.count(1)
        self._text = (root / SCRIPT).read_text() + WITH_A_SAFE_FIX
        self.uri = (root / SCRIPT).as_uri()
        self.answered: set[int] = set()
        threading.Thread(target=self._read, daemon=True).start()
        lazy_edits = {"textDocument": {"codeAction": {"resolveSupport": {"properties": ["edit"]}}}}
        self.ask("initialize", rootUri=root.as_uri(), capabilities=lazy_edits, processId=None)
        document = {"uri": self.uri, "languageId": "python", "version": 0, "text": self._text}
        self._send("textDocument/didOpen", {"textDocument": document})
        self._until(lambda message: message.get("params", {}).get("diagnostics"))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def start(self, method: str, **params: object) -> int:
        self._send(method, params, id=(number := next(self._numbers)))
        return number

    def ask(self, method: str, **params: object) -> Any:
        number = self.start(method, **params)
        return self._until(lambda m: m.get("id") == number and "method" not in m)["result"]

    def type(self) -> None:
        """Gives the file a text that no cache has seen."""
        version = next(self._numbers)
        changes = [{"text": f"{self._text}edit_{version} = {version}\n"}]
        document = {"uri": self.uri, "version": version}
        self._send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def hover(self) -> None:
        at = {"line": SLOW_LINE - 1, "character": 20}
        assert self.ask("textDocument/hover", textDocument={"uri": self.uri}, position=at)

    def quick_fix(self) -> None:
        assert self.ask("codeAction/resolve", **self.actions()[0])["edit"]

    def actions(self) -> list[Message]:
        at = {"line": self._text.count("\n") - 1, "character": 20}
        where = {"textDocument": {"uri": self.uri}, "range": {"start": at, "end": at}}
        return list(self.ask("textDocument/codeAction", **where, context={"diagnostics": []}))

    def _send(self, method: str, params: object, **more: int) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _until(self, is_wanted: Callable[[Message], object]) -> Message:
        while not is_wanted(message := self._inbox.get(timeout=300)):
            pass
        return message

    def _read(self) -> None:
        stream = self.process.stdout
        assert stream
        while header := stream.readline():
            while stream.readline().strip():
                pass
            message = json.loads(stream.read(int(header.partition(b":")[2])))
            if "method" not in message:
                self.answered.add(message["id"])
            self._inbox.put(message)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def start_up(root: Path) -> bool:
    def time_to_diagnostic(command: list[str]) -> float:
        start = time.perf_counter()
        with Client(command, root):
            return time.perf_counter() - start

    commands = ([sys.executable, "-c", BARE], PROFINE)
    rounds = [[time_to_diagnostic(command) for command in commands] for _ in range(ROUNDS + 1)][1:]
    bare, ours = map(statistics.median, zip(*rounds, strict=True))
    ratio = ours / bare
    print(f"To the first diagnostic: {ours:.2f} s, {ratio:.2f}× bare pygls's {bare:.2f} s")
    return ratio <= MAX_START


def during_a_run(client: Client) -> bool:
    def latencies(goes_on: Callable[[int], bool]) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {"hover": [], "quick fix": []}
        while goes_on(len(times["hover"])):
            client.type()
            times["hover"].append(seconds(client.hover))
            times["quick fix"].append(seconds(client.quick_fix))
            time.sleep(0.1)
        return times

    profile = {"command": "profine.server.profile", "arguments": [client.uri]}
    assert client.ask("workspace/executeCommand", **profile)["status"] == "done"
    client.quick_fix()  # the first loads libcst
    idle = latencies(lambda count: count < REQUESTS)
    running = client.start("workspace/executeCommand", **profile)
    busy = latencies(lambda _: running not in client.answered)
    slowdowns = []
    for name in idle:
        quiet, loaded = (statistics.quantiles(times[name], n=20) for times in (idle, busy))
        slowdowns.append(loaded[9] / quiet[9])
        print(
            f"A {name} after a keystroke: {1000 * quiet[9]:.0f} ms idle; during a profile "
            f"{1000 * loaded[9]:.0f} ms ({slowdowns[-1]:.2f}×), "
            f"{1000 * loaded[-1]:.0f} ms at the 95th percentile of {len(busy[name])}"
        )
    return max(slowdowns) <= MAX_SLOWDOWN


def memory(client: Client) -> bool:
    server, sizes = psutil.Process(client.process.pid), []
    for count in range(1, EDITS + 1):
        client.type()
        client.actions()  # so that each edit is analysed
        if count % (EDITS // 10) == 0:
            sizes.append(server.memory_info().rss / 1e6)
    print(f"Memory after each {EDITS // 10:,} edits: {', '.join(f'{s:.0f}' for s in sizes)} MB")
    return max(sizes) / sizes[0] <= MAX_GROWTH


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        shutil.copy(EXAMPLES / SCRIPT, root)
        met = [start_up(root)]
        with Client(PROFINE, root) as client:
            met += [during_a_run(client), memory(client)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
