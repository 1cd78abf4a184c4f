"""Makes edits that only a GPU would switch on take effect on a CPU."""

import re
from pathlib import Path

from profine_ls.source.text import SourceFile

EMULATOR = Path(__file__).with_name("graphs_on_cpu.py")


def helper_on_cpu(text):
    """graphed_step.py, with the emulator in place of torch.cuda."""
    text = text.replace("p.is_cuda", "p.is_cpu").replace("torch.cuda.", "cuda.")
    start = "WARMUP_CALLS ="
    emulator = f"_emulator = {{}}\nexec({EMULATOR.read_text()!r}, _emulator)\n"
    return text.replace(start, f"{emulator}cuda = _emulator['install']()\n{start}", 1)


def script_on_cpu(text):
    """With autocast on."""
    text = re.sub(r"(use_bf16\w*) = \w+\.cuda\.is_available\(\).*", r"\1 = True", text)
    text = text.replace("enabled=torch.cuda.is_available()", "enabled=True")
    return re.sub(r"""(autocast|GradScaler)\(["']cuda["']""", r'\1("cpu"', text)


def on_cpu(original, version):
    files = {}
    for path, file in version.changes_from(original).items():
        convert = helper_on_cpu if path.endswith("graphed_step.py") else script_on_cpu
        files[path] = SourceFile(path, convert(file.text))
    return version.edited(version.name, files)
