"""Puts a simulated GPU in place when torch is imported. docs/development.md has its settings."""

import importlib.machinery
import importlib.util
import os
import sys


def visible_devices():
    count = int(os.environ.get("SIMULATED_GPU_COUNT", "1"))
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if listed is None else len({*listed.split(",")} & {*map(str, range(count))})


def _before_core():
    import simulated_gpu_native

    simulated_gpu_native.register_device(visible_devices())


def _after_core(core):
    from simulated_gpu import runtime

    runtime.install(core)


def _after_torch(_):
    from simulated_gpu import compiler, gaps

    compiler.install()
    gaps.install()


class _Finder:
    """Torch asks once which devices there are, so ours must be there before its core loads."""

    def find_spec(self, name, path, target=None):
        if name == "bitsandbytes.backends.cuda.ops":
            location = os.path.join(os.path.dirname(__file__), "bitsandbytes_ops.py")
            return importlib.util.spec_from_file_location(name, location)
        complete = {"torch._C": _after_core, "torch": _after_torch}.get(name)
        spec = complete and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        if name == "torch._C":
            _before_core()
        execute = spec.loader.exec_module

        def execute_and_complete(module):
            execute(module)
            complete(module)

        spec.loader.exec_module = execute_and_complete
        return spec


sys.meta_path.insert(0, _Finder())
