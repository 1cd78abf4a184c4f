"""A scripted server on 127.0.0.1 that speaks the OpenAI and Anthropic APIs to the real SDKs."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEYS = {
    "openai": "openai-key-of-this-test",
    "anthropic": "anthropic-key-of-this-test",
}
INPUT_TOKENS, OUTPUT_TOKENS = 1200, 34

_STOP_REASONS = {
    "finished": "end_turn",
    "truncated": "max_tokens",
    "refused": "refusal",
    "unknown": "schema_enforcement_failed",
}


@dataclass
class Text:
    text: str
    ending: str = "finished"


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


class Silence:
    """No answer until the client hangs up."""

    def __init__(self, on_request=lambda: None):
        self.on_request, self.hung_up = on_request, threading.Event()


def error(status, message):
    body = {"type": "error", "error": {"type": "error", "message": message}}
    return Raw(status, body, {"retry-after-ms": "1"})


@dataclass
class Request:
    path: str
    headers: dict
    body: dict | None

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


class Loopback(ThreadingHTTPServer):
    """Gives the `script`'s replies in turn; a dict is sent as the model's JSON."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.models = [], [], ["tiny"]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEYS["openai"],
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEYS["anthropic"],
            "PROFINE_LOCAL_BASE_URL": f"{self.url}/local/v1",
        }

    @property
    def prompts(self):
        return [request.prompt for request in self.requests if request.body]

    def will_say(self, *replies):
        self.script += replies

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._note(None)
        models = [{"id": name} for name in self.server.models]
        self._send(self._wrong_key() or Raw(200, {"data": models, "has_more": False}))

    def do_POST(self):
        self._note(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        script = self.server.script
        reply = self._wrong_key() or (script.pop(0) if script else error(418, "nothing scripted"))
        if isinstance(reply, Silence):
            reply.on_request()
            self.rfile.read(1)
            reply.hung_up.set()
            return
        reply = Text(json.dumps(reply)) if isinstance(reply, dict) else reply
        shape = _message if self.path == "/v1/messages" else _completion
        self._send(Raw(200, shape(reply)) if isinstance(reply, Text) else reply)

    def log_message(self, *_):
        pass

    def _note(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body))

    def _wrong_key(self):
        given = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        provider = "anthropic" if self.headers["anthropic-version"] else "openai"
        is_right = self.path.startswith("/local/") or given == KEYS[provider]
        return None if is_right else error(401, f"Incorrect API key provided: {given}")

    def _send(self, reply):
        is_text = isinstance(reply.body, str)
        data = (reply.body if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        kind = "text/html" if is_text else "application/json"
        headers = {"content-type": kind, "content-length": len(data), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


def _message(reply):
    thinking = {"type": "thinking", "thinking": "Let me see.", "signature": ""}
    return {
        "type": "message",
        "role": "assistant",
        "content": [thinking, {"type": "text", "text": reply.text}],
        "stop_reason": _STOP_REASONS[reply.ending],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _completion(reply):
    said = {"refusal" if reply.ending == "refused" else "content": reply.text}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": None, **said},
        "finish_reason": {"truncated": "length", "unknown": "error"}.get(reply.ending, "stop"),
    }
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}
