"""Neither a credential nor a variable's value is stored with a module's arguments."""

import base64
import gzip
import re

from support import FEW_STEPS

SCRIPT = """
import argparse, collections, os
import omegaconf, torch

class Net(torch.nn.Linear):
    def __init__(self, config, token, address):
        super().__init__(4, 1)
        assert (config.act, config.eos_token) == ("gelu_new", "<|endoftext|>")
        assert config.model == "sentence-transformers/all-MiniLM-L6-v2"
        assert config.folder == os.environ["LAB_FOLDER"] + "/rows"
        assert token == os.environ["LAB_TOKEN"]

if __name__ == "__main__":
    word = "".join(reversed("detnalp"))  # so that the stored source does not hold it
    config = argparse.Namespace(
        act="gelu_new",
        eos_token="<|endoftext|>",
        model="sentence-transformers/all-MiniLM-L6-v2",
        folder=os.environ["LAB_FOLDER"] + "/rows",
        hub_token=f"{word}-2",
        headers={"Authorization": f"Basic {word}".encode()},
        login=collections.OrderedDict(password=word),
        tracker=omegaconf.OmegaConf.create({"api_key": f"{word}-1"}),
        unnamed=[f"hf_{word}{'x' * 30}"],
        everything=dict(os.environ),
    )
    model = Net(config, os.environ["LAB_TOKEN"], f"postgres://me:{word}@localhost/runs")
    print("logged in with", os.environ["LAB_TOKEN"])
    for step in range(1000):
        model(torch.randn(8, 4)).sum().backward()
"""


def stored_bytes(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        pickles = re.findall(rb'"pickle": ?"([^"]+)"', data)
        yield path.name, b"".join([data, *map(base64.b64decode, pickles)])


def test_a_module_is_rebuilt_from_a_run_that_stores_no_credential(project, monkeypatch):
    project.write("train.py", SCRIPT)
    project.write("pyproject.toml", "[tool.profine]\nenv.LAB_FOLDER = '/planted/folder'")
    monkeypatch.setenv("LAB_TOKEN", "planted-0123456789")
    result = project.profine("profile", "train.py", "-v", *FEW_STEPS)
    assert "logged in with <masked>" in result.err
    module = ("profile", "train.py:Net", *FEW_STEPS, "--detail", "timing")
    assert "token='<masked>'" in project.record(*module)["target"]["construction"]
    stored = list(stored_bytes(project.root / "profine_output"))
    assert any(b"gelu_new" in data for name, data in stored if name == "result.json")
    assert [name for name, data in stored if b"planted" in data] == []

    project.write("pyproject.toml", "")
    assert "hold the variable LAB_FOLDER" in project.error(*module)
