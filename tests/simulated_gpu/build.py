"""Makes a virtual environment that has this interpreter's packages and a simulated GPU.

    python tests/simulated_gpu/build.py FOLDER

The interpreter needs a CPU build of torch 2.13, and the machine a C++20 compiler.
"""

import importlib.util
import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILER = os.environ.get("CXX", "c++")


def compile_device(target):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    includes = [torch / "include", sysconfig.get_path("include")]
    command = [COMPILER, "-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden"]
    command += ["-DFMT_HEADER_ONLY", *(f"-isystem{folder}" for folder in includes)]
    command += [HERE / "native" / "module.cpp", "-o", target]
    command += [f"-L{torch / 'lib'}", f"-Wl,-rpath,{torch / 'lib'}"]
    subprocess.run([*command, "-ltorch_python", "-ltorch_cpu", "-lc10"], check=True)


def main(folder):
    venv.create(folder, symlinks=True, clear=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    compile_device(packages / "simulated_gpu_native.so")
    # Only here, since libraries that find it behave otherwise on a CPU too.
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages]
    subprocess.run([*install, "bitsandbytes>=0.51,<0.52"], check=True)
    lines = [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
    (packages / "simulated_gpu.pth").write_text(
        "\n".join([*lines, str(HERE), "import simulated_gpu\n"])
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
