import json
import os
import subprocess
import sys
import tomllib
import zipfile

from support import REPOSITORY


def test_the_wheel_holds_the_tables_and_the_probe(project, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, REPOSITORY], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    project.copy_example("starved_cnn.py")
    code = "import profine_ls.cli.main as m; assert 'site/' in m.__file__; m.main()"
    arguments = ["optimize", "starved_cnn.py", "--json", "--budget", "0", "--steps", "4"]
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], env=env)
    assert json.loads(output)["ending"] == "budget"


def test_the_extension_and_the_server_share_a_version():
    server = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert json.loads((REPOSITORY / "package.json").read_text())["version"] == server
