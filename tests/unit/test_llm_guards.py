"""What stands between a model and the user's code: masking, excerpts, grounding, replacements."""

import pytest

from llm_cases import FEATURES
from profine_ls.llm.answers import Parts, Replacement, parse_answer
from profine_ls.llm.excerpts import Excerpts
from profine_ls.llm.grounding import Grounding
from profine_ls.llm.replacements import Refused, apply_replacements
from profine_ls.probe.wire.credentials import MASKED
from profine_ls.probe.wire.masking import Mask
from profine_ls.records.base import Location
from profine_ls.source.text import SourceFile
from profine_ls.source.touched import proving_lines, touched_statements
from support import EXAMPLES

RANDOM = "q7Zt2LxP9vKd4RmW8yHc3NbF6sJg1TaE"


def shown(text, room=100_000, places=(), encoding="utf-8"):
    return Excerpts({"a.py": SourceFile("a.py", text, encoding)}, places, room, Mask())


def edited(excerpts, *replacements):
    given = [Replacement(file="a.py", line=n, old=old, new=new) for n, old, new in replacements]
    return apply_replacements(given, excerpts)["a.py"].text


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        ("login('{}')", "hf_" + "a" * 34),
        ("client = Client('{}')", "sk-proj-" + "x" * 20),
        ("wandb.login(key='{}')", "0a" * 20),
        ("ID = '{}'", "AKIA" + "A" * 16),
        ("os.environ['WANDB_API_KEY'] = '{}'", "short"),
        ("os.environ.get('DB_PASSWORD', '{}')", "two words"),
        ("add_argument('--api-key', type=str, default='{}')", "short"),
        ("config = {{'secret': \"{}\"}}", "it's"),
        ("password: str = '''{}'''", "hunter2"),
        ("connect('postgres://{}@db/runs')", "me:p@ss"),
        ("get('https://store/data?a=1&sig={}')", "abc%2F"),
        ("headers = {{'Authorization': 'Bearer {}'}}", "abcdefghijklmn"),
        ("train()  # password: {}", "hunter2"),
        ("blob = '{}'", RANDOM),
    ],
)
def test_a_secret_is_masked(code, secret):
    assert Mask()(code.format(secret)) == code.format(MASKED)


def test_a_private_key_is_masked_line_by_line():
    marker = "-----{} RSA PRIVATE " + "KEY-----"
    text = f'k = """\r\n{marker.format("BEGIN")}\r\nabc\r\n{marker.format("END")}\r\n"""\r\n'
    assert Mask()(text) == 'k = """\r\n' + f"{MASKED}\r\n" * 3 + '"""\r\n'


def test_ordinary_code_is_not_masked():
    code = (
        "tokenizer = load('HuggingFaceTB/SmolLM2-135M-Instruct', pad_token='<pad>')\n"
        "best = max(rows, key='validation_loss'); token = 'the'\n"
        "from transformers import XLMRobertaForSequenceClassification\n"
        "path = 'data/ImageNet2012/train/images/part_01/resnet50_run2'\n"
        "password = os.environ['DB_PASSWORD']\n"
    ) + "".join(path.read_text() for path in EXAMPLES.rglob("*.py"))
    assert Mask()(code) == code


def test_the_costliest_code_is_chosen_when_room_is_short():
    functions = "".join(f"def f{n}(x):\n" + "    x = x + 1\n" * 20 for n in range(30))
    places = [Location(file="a.py", line=line) for line in (520, 100)]
    excerpts = shown(f"import torch\n{functions}", 800, places)
    assert len(str(excerpts)) <= 800
    assert all(excerpts.shows("a.py", line) for line in (1, *range(506, 527), 100))
    assert not excerpts.shows("a.py", 300)


@pytest.mark.parametrize(
    "claim",
    [
        "It takes 3.5 ms.",
        "That is 90% of the step.",
        "Expect 10x.",
        "Expect a 2.5× gain.",
        "It will be ten times faster.",
        "It needs 4 GB.",
        "It reaches 900 samples/s.",
        "It saves $12.",
        "Line 80 is slow.",
        "Lines 5-80 are slow.",
        "See a.py:80.",
        "See loader.py.",
        "Apply the rule `turbo_mode`.",
    ],
)
def test_an_unfounded_sentence_is_dropped(claim):
    grounding = Grounding(shown(FEATURES), ["element_loop"])
    sound = "Lines 6-7 of a.py run 400 passes of a 3x3 float32 sum. The element_loop rule is near."
    assert (grounding.text(f"{claim} {sound}"), grounding.dropped) == (sound, 1)


def test_an_edit_leaves_the_rest_byte_for_byte():
    text = "# é\r\nx = 1 \x0c\r\nx = 2\r\ny = 3\r\nx = 2"
    assert edited(shown(text), (3, "x = 2\ny = 3", "x = 4\ny = 5"), (5, "x = 2", "x = 6")) == (
        "# é\r\nx = 1 \x0c\r\nx = 4\r\ny = 5\r\nx = 6"
    )


@pytest.mark.parametrize(
    ("replacements", "cause"),
    [
        ([(1, "z = 9", "z = 1")], "not in the code that was sent"),
        ([(9, "y = 2", "y = 1")], "several times"),
        ([(1, "", "z = 1")], "no text to replace"),
        ([(1, "x = 1", "x = (")], "does not parse"),
        ([(1, "x = 1", "return 1")], "'return' outside function"),
        ([(1, "x = 1", "x = '漢'")], "cannot be written as ascii"),
        ([(1, "x = 1", "x = 1  # fast")], "changes no code"),
        ([(1, "x = 1", "x = 2  # \u202e")], "invisible"),
        ([(1, "x = 1", "x = 2  # 40x faster")], "not measured"),
        ([(1, "x = 1\ny = 2", "x = 3"), (2, "y = 2", "y = 3")], "overlap"),
        ([(4, f"password = '{MASKED}'", "pass")], "masked secret"),
        ([(5, "last = ", "first = ")], "not in the code that was sent"),
    ],
)
def test_a_bad_edit_is_refused(replacements, cause):
    text = f"x = 1\ny = 2\ny = 2\npassword = 'hunter2'\nlast = {[0] * 500}\n"
    with pytest.raises(Refused, match=cause):
        edited(shown(text, 400, encoding="ascii"), *replacements)


def test_a_reply_may_be_fenced():
    assert parse_answer(Parts, '<think>{}</think>\n```json\n{"parts": []}\n```').parts == []


def test_a_changed_signature_is_tested_by_its_body():
    before = SourceFile("a.py", "def f(\n    x,\n):\n    y = x\n    return y\n")
    after = before.with_text("import os\n" + before.text.replace("x,", "x=1,"))
    assert touched_statements(after, before) == [2]
    assert proving_lines(after)[2] == range(5, 7)
