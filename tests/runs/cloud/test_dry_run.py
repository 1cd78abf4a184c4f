"""What would be sent and built. None of this needs an account or the network."""

import json
import os
import sys
import venv

import pytest
import torch

from profine_ls.measure.launching.needs import launcher_on_modal
from profine_ls.settings.hardware import find_hardware
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.document import Cell, new_document


def dry_run(project, *flags):
    if not (project.root / "train.py").exists():
        project.write("train.py", "import torch\n")
    return project.record("profile", "train.py", "--hardware", "1x_a100", "--dry-run", *flags)


def sent(project):
    return {file["path"] for file in dry_run(project)["files"]} - {"train.py", "pyproject.toml"}


def test_ignore_files_are_honoured_and_secrets_never_go(project, tmp_path):
    project.write(".gitignore", "\ufeff*.log\r\nruns/\r\ndata/\r\n")
    project.write(".profineignore", "notes\n!kept.log\n")
    project.write("sub/.gitignore", "/local.txt\n")
    ignored = (
        "a.log runs/b.txt notes/c.md sub/local.txt data/big.bin .git/config env/pyvenv.cfg env/x.py"
    )
    secrets = [".env", "sub/.env.local", "PROD.ENV", "sub/id_rsa", "cert.pem", ".aws/config"]
    for path in (
        *ignored.split(),
        *secrets,
        "kept.log",
        "local.txt",
        "data/small.csv",
        "data/.env",
    ):
        project.write(path, "x")
    project.write("account.json", '{"key": "-----BEGIN PRIVATE KEY-----"}')
    (tmp_path / "outside").write_text("x")
    os.symlink(tmp_path / "outside", project.root / "link")
    os.symlink(".env", project.root / "alias")
    usual = {".gitignore", ".profineignore", "sub/.gitignore", "kept.log", "local.txt"}
    assert sent(project) == usual
    project.write("pyproject.toml", "[tool.profine.modal]\ninclude = ['data/*.csv', '.env']")
    assert sent(project) == usual | {"data/small.csv"}
    project.write("pyproject.toml", "[tool.profine.modal]\ndata = ['./data/']")
    assert [file["path"] for file in dry_run(project)["data"]] == ["data/big.bin", "data/small.csv"]


def test_the_estimate_counts_gpu_cpu_and_memory(project):
    (quote,) = dry_run(project, "--hardware", "4x_h100", "--max-cost", 3)["quotes"]
    assert quote["price"]["gpu"] == pytest.approx(4 * 3.95)
    assert quote["price"]["cpu"] + quote["price"]["memory"] == pytest.approx(4 * 1.90, rel=0.01)
    assert quote["dollars"] == pytest.approx(23.41 * quote["seconds"] / 3600, rel=0.001)
    assert quote["cap_dollars"] == 3
    assert (
        "by list prices of 2026-10"
        in project.profine("optimize", "train.py", "--hardware", "1x_t4", "--dry-run").out
    )


def test_without_a_list_the_image_has_the_imports_as_installed_here(project):
    project.write("helper.py", "import cv2, json\ntry:\n    import apex\nexcept ImportError: pass")
    project.write("train.py", "import torch, helper, strangers_name")
    image = dry_run(project)["image"]
    assert f"torch=={torch.__version__.removesuffix('+cpu')}" in image["packages"]
    assert [name.partition("==")[0] for name in image["packages"]] == [
        "numpy",
        "opencv-python-headless",
        "torch",
    ]
    assert image["python"] == "{}.{}".format(*sys.version_info)


def test_the_projects_own_lists_win_in_order(project):
    project.write("base.txt", "einops  # shapes\n")
    lines = "-r base.txt\n-e .\n--extra-index-url https://me:pw@index.example/x\n"
    lines += "torch==2.5.1+cpu \\\n --hash=sha256:0"
    project.write("requirements.txt", lines)
    image = dry_run(project)["image"]
    assert image["packages"] == ["einops", "torch==2.5.1"]
    assert image["pip_options"] == [
        "--extra-index-url https://***@index.example/x",
        "--index-strategy unsafe-first-match",
    ]
    assert {"git", "libgl1"} <= set(image["apt"])
    project.write(
        "pyproject.toml", "[project]\nrequires-python = '==3.10.*'\ndependencies = ['torch>2']"
    )
    image = dry_run(project)["image"]
    assert (image["python"], image["packages"]) == ("3.10", ["torch>2"])
    root = 'name = "mine"\nsource = { virtual = "." }\ndependencies = [{ name = "torch" }]'
    project.write("uv.lock", f'[[package]]\n{root}\n[[package]]\nname = "torch"\nversion = "2.9"')
    project.write(".python-version", "3.13.1\n")
    image = dry_run(project)["image"]
    assert (image["python"], image["source"], image["packages"]) == ("3.13", "uv.lock", [])


@pytest.mark.parametrize(
    ("settings", "flags", "named"),
    [
        ("data = ['../elsewhere']", (), "within the project"),
        ("data = ['absent']", (), "no folder absent"),
        ("gpu = 'T4'", (), "modal.gpu: unknown key"),
        ("", ("--hardware", "local"), "Name a preset"),
        ("", ("--hardware", "8x_a10g"), "at most 4"),
        ("pip = ['torch==2.5.1']", ("--hardware", "1x_b200"), "needs torch 2.8"),
        ("pip = ['torch>2,<2.7']", ("--hardware", "1x_b200"), "needs torch 2.8"),
    ],
)
def test_bad_settings_are_named(project, settings, flags, named):
    project.write("train.py", "import torch")
    project.write("pyproject.toml", f"[tool.profine.modal]\n{settings}")
    assert named in project.error("profile", "train.py", "--hardware", "1x_t4", "--dry-run", *flags)


def refusal(project):
    return project.error("profile", "train.py", "--hardware", "1x_t4", "--dry-run")


def test_a_frozen_list_from_windows_and_conda_installs_on_linux(project):
    project.write("libs/mine/setup.py", "")
    lines = """
        pywin32==306
        wmi; sys_platform == "win32"
        numpy @ file:///C:/b/abs_c1ywpu18ar/croot/numpy_1708638681471/work/dist/numpy.whl
        mkl-service @ file:///home/conda/feedstock_root/build_artifacts/mkl_1/work
        -e git+https://git.example/lab/tools@v1#egg=tools
        -e ./libs/mine
        torch>=2
    """
    project.write("requirements.txt", lines)
    image = dry_run(project, "--hardware", "1x_b200")["image"]
    from_git = "git+https://git.example/lab/tools@v1#egg=tools"
    assert image["packages"] == [from_git, "numpy", "torch>=2", 'wmi; sys_platform == "win32"']
    assert image["own_packages"] == ["libs/mine"]
    project.write("requirements.txt", "mine @ file:///somewhere/else")
    assert refusal(project).startswith("mine comes from /somewhere/else")


UV_PROJECT = """
    [project]
    dependencies = ["torch", "Lab_Tools[fast]>=1"]
    [tool.uv]
    sources = {{ torch = {{ index = "cuda" }}, lab-tools = {source} }}
    index = [
        {{ name = "cuda", url = "https://download.pytorch.org/whl/cu126", explicit = true }},
        {{ name = "lab", url = "https://lab.example/simple", explicit = true }},
        {{ name = "first", url = "https://first.example/simple" }},
        {{ name = "second", url = "https://second.example/simple" }},
    ]
"""


def test_a_uv_source_is_followed_or_refused(project):
    git = '{ git = "https://git.example/tools", tag = "v1", subdirectory = "py" }'
    project.write("pyproject.toml", UV_PROJECT.format(source=git))
    image = dry_run(project)["image"]
    tools = "Lab_Tools[fast] @ git+https://git.example/tools@v1#subdirectory=py"
    assert image["packages"] == [tools, "torch"]
    assert [option.split("//")[1] for option in image["pip_options"]] == [
        "first.example/simple",
        "second.example/simple",
    ]
    for source in ('{ index = "lab" }', '{ path = "../tools" }', "{ workspace = true }"):
        project.write("pyproject.toml", UV_PROJECT.format(source=source))
        assert refusal(project).startswith("lab-tools comes from")
    chosen = "\n[tool.profine.modal]\npip = ['lab-tools==2']"
    project.write("pyproject.toml", project.read("pyproject.toml") + chosen)
    assert dry_run(project)["image"]["packages"] == ["lab-tools==2", "torch"]


def test_an_installed_package_is_taken_from_where_it_came(project, monkeypatch):
    venv.create(project.root / ".venv", symlinks=True)
    site = next(project.root.glob(".venv/lib/*/site-packages")).relative_to(project.root)
    project.write("pyproject.toml", "[tool.profine]\npython = '.venv'")
    project.write("train.py", "import torch, tools")
    project.write(site / "torch.py", "")
    project.write(site / "tools-1.dist-info/METADATA", "Name: lab-tools\nVersion: 1\n")
    project.write(site / "tools-1.dist-info/top_level.txt", "tools\n")
    assert "lab-tools==1" in dry_run(project)["image"]["packages"]
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://lab.example/simple")
    assert "lab.example" in refusal(project)

    origin = site / "tools-1.dist-info/direct_url.json"
    git = {"url": "https://git.example/tools", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    project.write(origin, json.dumps(git))
    assert "lab-tools @ git+https://git.example/tools@abc" in dry_run(project)["image"]["packages"]
    project.write(
        origin, json.dumps({"url": "file:///home/me/tools", "dir_info": {"editable": True}})
    )
    assert refusal(project).startswith("lab-tools comes from /home/me/tools")


def names_in(image):
    return {package.partition("==")[0] for package in image["packages"]}


def test_a_library_brings_what_it_imports_late_and_an_unknown_one_is_named(project):
    project.write("train.py", "import pandas, mystery\nfrom transformers import Trainer")
    image = dry_run(project)["image"]
    assert {"accelerate", "pyarrow", "tensorboard"} <= names_in(image)
    assert image["unresolved"] == ["mystery"]
    project.write("train.py", "from torch.utils import tensorboard\nfrom google.colab import drive")
    image = dry_run(project)["image"]
    assert names_in(image) == {"numpy", "tensorboard", "torch"}
    assert image["unresolved"] == ["google.colab"]


def test_a_notebooks_own_installations_go_into_the_image(project):
    cells = ["%pip install -q -U 'rare>=2' einops==0.7 | tail\n!pip install $name", "import rare"]
    project.write("a.ipynb", new_document([Cell(text, True) for text in cells]))
    image = project.record("profile", "a.ipynb", "--hardware", "1x_t4", "--dry-run")["image"]
    assert names_in(image) == {"einops", "numpy", "rare>=2", "torch"}
    assert image["unresolved"] == []


STABLE = "-f https://download.pytorch.org/whl/torch_stable.html"


@pytest.mark.parametrize(
    ("lines", "torch_is", "options"),
    [
        (f"{STABLE}\n--prefer-binary\ntorch==2.1.0+cu118", "2.1.0+cu118", [STABLE]),
        (f"{STABLE}\ntorch==2.1.0+cpu", "2.1.0", []),
        ("-i https://download.pytorch.org/whl/rocm6.0\ntorch==2.3.0+rocm6.0", "2.3.0", []),
        (
            "torch==2.1.0+cu118",
            "2.1.0+cu118",
            [
                "--extra-index-url https://download.pytorch.org/whl/cu118",
                "--index-strategy unsafe-first-match",
            ],
        ),
    ],
)
def test_torch_is_a_cuda_build_and_uv_gets_only_its_own_options(project, lines, torch_is, options):
    project.write("requirements.txt", lines)
    image = dry_run(project)["image"]
    assert (image["packages"], image["pip_options"]) == ([f"torch=={torch_is}"], options)


LOCK = """
    [[package]]
    name = "mine"
    source = {{ virtual = "." }}
    dependencies = [{{ name = "tools" }}]
    [package.optional-dependencies]
    cpu = [{{ name = "torch", version = "2.5.1+cpu" }}]
    {cuda}
    [[package]]
    name = "tools"
    source = {{ editable = "{tools}" }}
    [[package]]
    name = "torch"
    version = "2.5.1+cpu"
    [[package]]
    name = "torch"
    version = "2.5.1+cu124"
"""


def test_a_lock_gives_a_torch_that_sees_the_gpu_and_its_paths_are_sent(project):
    project.write("libs/tools/tools.py", "")
    cuda = 'gpu = [{ name = "torch", version = "2.5.1+cu124" }]'
    project.write("uv.lock", LOCK.format(cuda=cuda, tools="libs/tools"))
    image = dry_run(project)["image"]
    assert image["sync_options"] == ["--extra=gpu", "--no-install-package=tools"]
    assert (image["packages"], image["own_packages"]) == ([], ["libs/tools"])
    flags = ("profile", "train.py", "--hardware", "1x_b200", "--dry-run")
    assert "needs torch 2.8" in project.error(*flags)
    project.write("uv.lock", LOCK.format(cuda="", tools="libs/tools"))
    image = dry_run(project)["image"]
    assert "--no-install-package=torch" in image["sync_options"]
    assert image["packages"] == ["torch==2.5.1"]
    project.write("uv.lock", LOCK.format(cuda=cuda, tools="../tools"))
    assert refusal(project).startswith("tools comes from ../tools")


@pytest.mark.parametrize(
    ("flags", "seconds"), [(["--whole-run"], 900), (["--timeout", 9000], 9000)]
)
def test_the_default_cap_lasts_until_the_timeout(project, flags, seconds):
    (quote,) = dry_run(project, "--hardware", "8x_h100", *flags)["quotes"]
    price = sum(quote["price"][part] for part in ("gpu", "cpu", "memory"))
    assert 3600 * quote["cap_dollars"] / price > seconds


def test_a_script_that_spawns_its_ranks_gets_no_torchrun_and_two_nodes_are_refused(project):
    preset, settings = find_hardware(project.root, "2x_a10g"), RunSettings()
    assert preset.gpu == "A10"
    project.write("train.py", "import torch")
    assert launcher_on_modal(project.context, "train.py", settings, preset).startswith("torchrun")
    project.write("train.py", "import torch.multiprocessing as mp\nmp.spawn(print, nprocs=2)")
    assert launcher_on_modal(project.context, "train.py", settings, preset) is None
    project.write("pyproject.toml", "[tool.profine]\nlauncher = 'torchrun --nnodes=2'")
    assert "several nodes" in refusal(project)


def test_more_files_than_a_volume_holds_are_refused(project, monkeypatch):
    monkeypatch.setattr("profine_ls.runners.cloud.upload._MAX_VOLUME_FILES", 3)
    for name in ("train.py", "data/a", "data/b"):
        project.write(name, "")
    project.write("pyproject.toml", "[tool.profine.modal]\ndata = ['data']")
    assert "more than the 3 files that a Modal Volume holds" in refusal(project)
