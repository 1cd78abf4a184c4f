import pytest

from profine_ls.editor.entry_scripts import entry_script, entry_scripts
from support import training_script

MODEL = "import torch\nclass Net(torch.nn.Module): pass\n"
GUARD = "if __name__ == '__main__':\n    {}\n"
LOOP = "def fit(loss):\n    for _ in range(3):\n        loss.backward()\n"
LIGHTNING = "import lightning, model\ntrainer = lightning.Trainer()\ntrainer.fit(model.Net())\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ["model.py"]),
        ({"train.py": training_script(imports="import model")}, ["train.py"]),
        ({"train.py": LIGHTNING}, ["train.py"]),
        ({"train.py": training_script(), "plot.py": "import model\nprint(model)"}, ["model.py"]),
        (
            {"model.py": MODEL + GUARD.format("print(Net())"), "train.py": LIGHTNING},
            ["train.py"],
        ),
        (
            {"model.py": MODEL + LOOP + GUARD.format("fit(None)"), "train.py": LIGHTNING},
            ["model.py"],
        ),
        (
            {
                "engine/__init__.py": f"from model import (\n    Net,\n)\n{LOOP}",
                "a.py": "import engine\n" + GUARD.format("engine.fit(None)"),
                "b.py": "from engine import fit\nfit(None)",
                "broken.py": "import model\ndef (",
            },
            ["a.py", "b.py"],
        ),
    ],
)
def test_the_scripts_that_train_with_a_file(project, files, expected):
    for name, text in {"model.py": MODEL, **files}.items():
        project.write(name, text)
    assert entry_scripts(project.context, "model.py") == expected
    assert entry_script(project.context, "model.py") == expected[0]


async def test_a_client_learns_what_is_left_to_ask(editor, project):
    project.copy_example("char_lm")
    project.write("fixed.py", training_script(imports="from model import CharModel"))
    project.write("pyproject.toml", '[tool.profine.scripts."train.py"]\nargs = []')
    await editor.start()
    scripts = (await editor.execute("scripts", "model.py"))["scripts"]
    assert [(s["path"], s["settings"]) for s in scripts] == [
        ("fixed.py", []),
        ("train.py", ["args"]),
    ]
    assert (
        "outside the project"
        in (await editor.execute("profile", "model.py", script="../x.py"))["message"]
    )
