"""What a first run on Modal needs, so that it does not fail after it was paid for."""

import os
import time

import pytest

from modal_loopback.state import Status
from support import wait_until

WHOLE = ("profile", "show.py", "--hardware", "1x_t4", "--whole-run", "--detail", "timing", "-v")
LOGIN = ("REGISTRY_USERNAME", "REGISTRY_PASSWORD")


def test_imports_are_tried_before_a_gpu_is_rented(laptop, project, modal):
    modal.runs_build_commands = True
    project.write("show.py", "import json, absent.inner\nif False:\n    import optional")
    message = laptop.error(*WHOLE)
    assert "No module named 'absent'" in message
    assert "optional'" not in message
    assert laptop.err.index("No package is known for absent, optional") < laptop.err.index("$")
    assert not modal.sandboxes


def test_a_failed_build_has_its_log_and_secrets_reach_only_the_build(laptop, project, modal):
    modal.secrets |= {"st-github": {"GITHUB_TOKEN": "x"}, "st-registry": dict.fromkeys(LOGIN, "x")}
    project.write("show.py", "")
    laptop.configure(
        "pip = ['no-such-package']\nbuild_secrets = ['github']\n"
        "image = 'private.example/torch'\nimage_secret = 'registry'"
    )
    assert "\nno-such-package was not found\n" in laptop.error(*WHOLE)
    base, *_, packages = modal.images.values()
    assert (base.image_registry_config.secret_id, packages.secret_ids) == (
        "st-registry",
        ["st-github"],
    )


def test_data_goes_in_batches_with_its_links_and_empty_folders(laptop, project, modal, tmp_path):
    for number in range(1100):
        project.write(f"data/rows/{number}", str(number))
    (project.root / "data" / "empty").mkdir()
    (project.root / "logs").mkdir()
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk" / "far.txt").write_text("far")
    os.symlink(tmp_path / "disk", project.root / "data" / "linked")
    os.symlink(project.root / "data", project.root / "data" / "circle")
    project.write("other/kept.txt", "")
    project.write("other.py", "")
    shown = (
        "print(sorted(os.listdir('data')), open('data/linked/far.txt').read(), os.listdir('logs'))"
    )
    project.write("show.py", f"import os; {shown}")
    project.write(
        "pyproject.toml",
        "[tool.profine.scripts]\n'show.py'.modal.data = ['data']\n"
        "'other.py'.modal.data = ['other']",
    )
    project.write(".gitignore", "data\nother")
    laptop.record(*WHOLE)
    assert "['empty', 'linked', 'rows'] far []" in laptop.err
    assert "MB of data" in laptop.err
    assert modal.volume_batches == [1000, 102]
    laptop.record("profile", "other.py", *WHOLE[2:])
    (volume,) = modal.folder.glob("vo-profine-data-*")
    assert len([path for path in volume.glob("files/**/*") if path.is_file()]) == 1102


def test_a_shared_folder_outlives_its_sandbox(laptop, project, modal):
    project.write("pyproject.toml", "[tool.profine]\nshared_folders = ['downloads']")
    script = """
        import os
        if not os.path.exists("downloads"):
            print("is downloading")
            os.mkdir("downloads")
            open("downloads/rows", "w").write("rows")
        print("has", open("downloads/rows").read())
    """
    project.write("show.py", script)
    seen = []
    for _ in range(2):
        laptop.record(*WHOLE)
        seen.append(("is downloading" in laptop.err, "has rows" in laptop.err))
    assert seen == [(True, True), (False, True)]


def test_the_hubs_stored_token_goes_only_to_a_script_that_uses_the_hub(laptop, project, tmp_path):
    (tmp_path / "token").write_text("hf_not_a_real_token\n")
    laptop.env["HF_HOME"] = str(tmp_path)
    for library, names in (("numpy", []), ("transformers", ["HF_TOKEN"])):
        project.write("show.py", f"import {library}")
        assert laptop.record(*WHOLE, "--dry-run")["variables"] == names


def test_modals_own_words_are_passed_on(laptop, project, modal):
    project.write("show.py", "import time; time.sleep(900)")
    modal.end_jobs_with = [Status.TERMINATION_REASON_MEMORY_LIMIT]
    modal.last_words = "It used 33 GiB."
    assert "Modal says: It used 33 GiB." in laptop.error(*WHOLE)


@pytest.mark.slow
def test_a_run_outlasts_an_outage_of_half_a_minute(laptop, project, modal):
    project.write("show.py", "import time\nfor n in range(20):\n    print(n); time.sleep(1)")
    process = laptop.start(*WHOLE)
    wait_until(lambda: any("run" in each.arguments for each in modal.executions.values()))
    modal.is_reachable = False
    time.sleep(30)
    modal.is_reachable = True
    told = process.communicate()[1]
    assert process.returncode == 0, told
    assert [line for line in told.splitlines() if line.isdigit()] == list(map(str, range(20)))
