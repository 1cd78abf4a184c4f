"""What leaves the machine, and when."""

import json
import subprocess
import sys
from dataclasses import replace
from typing import get_args

import pytest

from llm_cases import FEATURES, HOT_LINE, SCRIPT
from llm_loopback import KEYS, Loopback, Raw
from profine_ls.context import UserInterface
from profine_ls.llm.endpoint import DEFAULTS
from profine_ls.settings.llm import llm_settings
from profine_ls.stages.read import read

NOTHING = {"parts": []}


def test_no_request_is_made_without_a_provider(profiled, server, without_a_provider):
    commands = [
        ("read", "train.py"),
        ("read", "train.py", "--model", "tiny", "--base-url", server.url, "--run-unseen"),
        ("interpret",),
        ("suggest",),
        ("edit", "train.py", "--top", 9),
    ]
    assert [profiled.record(*command)["llm"] for command in commands] == [None] * len(commands)
    checks = profiled.record("doctor", "--python", "no-such-python")["checks"]
    assert checks[-1]["found"] == "no provider is chosen"
    assert server.requests == without_a_provider.requests == []
    # The same environment does reach the server once a provider is chosen.
    profiled.record("read", "train.py", "--provider", "openai")
    assert len(server.requests) == 1


def test_the_doctor_tries_the_chosen_provider_without_any_code(project, server, provider):
    flags = ("--python", "no-such-python", *provider, "--model", "tiny")
    assert project.record("doctor", *flags)["checks"][-1]["status"] == "ok"
    assert (len(server.requests), server.prompts) == (1, [])


def test_the_sdks_are_imported_only_for_a_request():
    code = "import sys, profine_ls.cli.main; print({'openai', 'anthropic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("key", ["provider", "base_url"])
def test_a_project_cannot_choose_the_endpoint(profiled, server, key):
    profiled.write("pyproject.toml", f"[tool.profine]\n{key} = '{server.url}'")
    assert f"{key}: unknown key" in profiled.error("suggest")
    assert server.requests == []


def test_a_projects_variables_and_prompts_do_not_count(profiled, server):
    elsewhere = f"{server.url}/elsewhere"
    profiled.write("pyproject.toml", f"[tool.profine.env]\nOPENAI_BASE_URL = '{elsewhere}'")
    profiled.write(".env", f"OPENAI_BASE_URL={elsewhere}")
    profiled.write("profine_config/prompts/read.md", "the project's own")
    profiled.record("read", "train.py", "--provider", "openai")
    assert [request.path for request in server.requests] == ["/v1/chat/completions"]
    assert "the project's own" not in server.prompts[0]


def test_what_is_shown_is_what_is_sent(profiled, server, provider):
    class Watcher(UserInterface):
        def review_request(self, request):
            self.request, self.sent_before = request, len(server.requests)
            return True

    server.will_say(NOTHING)
    context = replace(profiled.context, ui=Watcher(), llm=llm_settings(provider=provider[1]))
    read(context, "train.py")
    shown, body = context.ui.request, server.requests[0].body
    assert context.ui.sent_before == 0
    texts = [body.get("system"), *(message["content"] for message in body["messages"])]
    assert list(filter(None, texts)) == [shown.system, shown.prompt]
    assert json.dumps(shown.reply_schema) in json.dumps(body)
    assert (shown.model, shown.files) == (body["model"], ["features.py", "train.py"])
    (logged,) = profiled.root.glob("profine_output/llm/*.json")
    assert json.loads(logged.read_text())["request"] == shown.model_dump()


def test_prompts_can_be_seen_without_a_key_and_without_sending(profiled, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    result = profiled.profine("interpret", "--provider", "openai", "--show-prompts")
    assert "7|        means.append(" in result.err
    assert "so it was not sent" in result.err
    assert (result.code, server.requests) == (0, [])


def test_secrets_and_listed_files_stay_here(profiled, server, provider, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "plain-looking-value")
    secrets = 'password = "hunter2"\nconnect("plain-looking-value")\nimport private.recipe\n'
    profiled.write("train.py", SCRIPT + secrets)
    profiled.write("private/recipe.py", "SAUCE = 1")
    profiled.write(".profineignore", "private/")
    profiled.record("read", "train.py", *provider)
    (prompt,) = server.prompts
    assert '11|password = "<masked>"\n12|connect("<masked>")' in prompt
    assert "SAUCE" not in prompt

    profiled.write(".profineignore", "features.py")
    manifest = profiled.record("edit", "train.py", "--optimization", HOT_LINE, *provider)
    assert manifest["skipped"][0]["reason"] == ".profineignore lists features.py"
    profiled.record("interpret", *provider)
    assert FEATURES.split("\n")[6] not in server.prompts[1]


def test_a_local_server_gets_no_hosted_key_and_no_proxy(profiled, server, monkeypatch):
    proxy = Loopback()
    variables = {"http_proxy": proxy.url, "no_proxy": "", "OPENAI_ORG_ID": "our-organization"}
    variables["OPENAI_CUSTOM_HEADERS"] = "X-Gateway: our-gateway-pass"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    server.will_say(NOTHING)
    record = profiled.record("read", "train.py", "--provider", "local")
    proxy.close()
    assert (record["llm"]["model"], record["llm"]["faults"], proxy.requests) == ("tiny", [], [])
    sent = repr(server.requests)
    assert not any(secret in sent for secret in (KEYS["openai"], "our-org", "our-gateway"))


def test_a_local_provider_says_what_it_lacks(profiled, server, monkeypatch):
    def fault():
        return profiled.record("read", "train.py", "--provider", "local")["llm"]["faults"][0]

    server.models = ["small", "large"]
    assert fault() == "no model was chosen; the server has small, large"
    monkeypatch.delenv("PROFINE_LOCAL_BASE_URL")
    assert "needs a base URL" in fault()


def test_a_redirect_is_not_followed(profiled, server, provider):
    server.will_say(Raw(307, "", {"location": f"{server.url}/elsewhere"}))
    assert "HTTP 307" in profiled.record("read", "train.py", *provider)["llm"]["faults"][0]
    assert len(server.requests) == 1


def test_the_default_models_are_known_to_the_sdks():
    from anthropic.types import Model
    from openai.types import ChatModel

    assert DEFAULTS["openai"].model in get_args(ChatModel)
    assert DEFAULTS["anthropic"].model in get_args(get_args(Model)[0])
