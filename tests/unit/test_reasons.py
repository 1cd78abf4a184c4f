"""Every reason that the code can give has a sentence, which asks only for the data it has."""

import ast
import re
import string

from profine_ls.records.reasons import because
from profine_ls.report.reasons import SENTENCES, sentence
from support import REPOSITORY

SOURCES = {path: path.read_text() for path in (REPOSITORY / "server").rglob("*.py")}


def calls_with_a_literal_code():
    for text in SOURCES.values():
        for node in ast.walk(ast.parse(text)) if "because(" in text else ():
            is_reason = isinstance(node, ast.Call) and ast.unparse(node.func) == "because"
            if is_reason and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {keyword.arg for keyword in node.keywords}


def test_each_code_has_a_sentence_for_its_data():
    calls = list(calls_with_a_literal_code())
    assert len(calls) > 100
    for code, data in calls:
        wanted = {name for _, name, *_ in string.Formatter().parse(SENTENCES[code]) if name}
        assert wanted <= data or None in data, code


def test_no_sentence_is_unused():
    strings = set(re.findall(r'"(\w+)"', "".join(SOURCES.values())))
    composed = re.compile(r"ended_\w+|capture_\w+|\w+_off")
    assert [code for code in SENTENCES if code not in strings and not composed.match(code)] == []


def test_a_reason_may_hold_another_and_users_text_stays_text():
    inner = because("crashed", error="KeyError: '{step}'")
    assert sentence(because("unverified", doubt=inner)).endswith("failed: KeyError: '{step}'")
