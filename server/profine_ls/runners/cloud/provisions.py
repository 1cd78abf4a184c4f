"""Prepares the image, the secrets and the Volumes before a GPU is billed."""

import hashlib
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import modal

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import ImageRecipe
from profine_ls.runners.cloud.account import Account, Unreachable
from profine_ls.runners.cloud.data import FILES, send_data
from profine_ls.runners.cloud.locked import UV_LOCK
from profine_ls.runners.cloud.upload import Upload
from profine_ls.settings.project import ModalSettings

_CACHE, _DATA = "/profine-cache", "/profine-data"
CACHES = {
    "HF_HOME": f"{_CACHE}/huggingface",
    "TORCH_HOME": f"{_CACHE}/torch",
    "TORCHINDUCTOR_CACHE_DIR": f"{_CACHE}/inductor",
    "TRITON_CACHE_DIR": f"{_CACHE}/triton",
}
_OLD_PYTHONS = ("3.9", "3.10")  # Modal's own base image refuses these.
_LOG_LINES = 12
# Git then reads the token from the build's secret, so that no layer of the image holds it.
_GITHUB_LOGIN = (
    "git config --global credential.https://github.com.helper "
    "'!f() { echo username=x-access-token; echo password=$GITHUB_TOKEN; }; f'"
)
# The builder has no GPU, so only a missing module is a failure, and not what one does on import.
_TRY_IMPORTS = """
import importlib, sys
missing = set()
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        missing.add(str(error))
    except Exception:
        pass
sys.exit("; ".join(sorted(missing)) or None)
"""


@dataclass(frozen=True)
class Provisions:
    image: Any
    secrets: list[Any]
    volumes: dict[Any, Any]
    data_folder: str
    shared_folder: str  # What runs leave in their shared folders is kept here.
    own_packages: list[str]  # These folders of the project stand in for installed packages.
    identity: str  # A warm Sandbox is reused only if this digest is the same.


def provide(
    account: Account,
    recipe: ImageRecipe,
    upload: Upload,
    wishes: ModalSettings,
    hub_token: str | None,
    progress: Callable[[str], None],
) -> Provisions:
    client, project = account.client, hashlib.sha256(bytes(upload.root)).hexdigest()[:12]
    secrets = [modal.Secret.from_name(name, client=client) for name in wishes.secrets]
    if hub_token:
        secrets.append(modal.Secret.from_dict({"HF_TOKEN": hub_token}))
    progress("Preparing: building the image")
    image = _built(account, _image(recipe, upload.root, wishes, client), recipe)
    volumes = {
        path: modal.Volume.from_name(name, client=client) for path, name in wishes.volumes.items()
    }
    if wishes.data:
        name = f"profine-data-{project}"
        volumes[_DATA] = modal.Volume.from_name(name, create_if_missing=True, client=client)
        account.wait(send_data(volumes[_DATA], upload, wishes.data, progress), None)
    # A Sandbox may lack Landlock, so it is the mount that keeps native writers out.
    volumes = {path: each.with_mount_options(read_only=True) for path, each in volumes.items()}
    volumes[_CACHE] = modal.Volume.from_name("profine-cache", create_if_missing=True, client=client)
    identity = project, image.object_id, wishes.secrets, wishes.volumes, hub_token
    digest = hashlib.sha256(repr(identity).encode())
    for entry in upload.data.items():
        digest.update(repr(entry).encode())
    folders = f"{_DATA}/{FILES}", f"{_CACHE}/shared/{project}"
    return Provisions(image, secrets, volumes, *folders, recipe.own_packages, digest.hexdigest())


def _image(recipe: ImageRecipe, root: Path, wishes: ModalSettings, client: Any) -> Any:
    secrets = [modal.Secret.from_name(name, client=client) for name in wishes.build_secrets]
    if recipe.base is not None:
        login = wishes.image_secret and modal.Secret.from_name(wishes.image_secret, client=client)
        image = modal.Image.from_registry(recipe.base, secret=login or None).entrypoint([])
    elif recipe.python in _OLD_PYTHONS:
        image = modal.Image.from_registry(f"python:{recipe.python}-bookworm")
    else:
        image = modal.Image.debian_slim(python_version=recipe.python)
    if recipe.apt:
        image = image.apt_install(*recipe.apt)
    if secrets and "git" in recipe.apt:
        image = image.run_commands(_GITHUB_LOGIN)
    if recipe.source == UV_LOCK:
        options = shlex.join(recipe.sync_options)
        image = image.uv_sync(str(root), extra_options=options, secrets=secrets)
    if recipe.packages:
        options = " ".join(recipe.pip_options)
        image = image.uv_pip_install(*recipe.packages, extra_options=options, secrets=secrets)
    # As the last layer, this runs on a CPU, and only when the image or the imports have changed.
    return image.run_commands(
        shlex.join(["python", "-c", f"exec({_TRY_IMPORTS!r})", *recipe.imports])
    )


def _built(account: Account, image: Any, recipe: ImageRecipe) -> Any:
    async def log() -> str:
        return "".join([entry.message async for entry in image.logs.tail.aio(_LOG_LINES)])

    try:
        return account.wait(image.build.aio(account.app), None)
    except (modal.exception.RemoteError, modal.exception.ImageBuildError) as error:
        said = [f"The image could not be built from {recipe.source}: {error}"]
        with suppress(modal.exception.Error, Unreachable):
            said += account.wait(log()).strip().splitlines()[-_LOG_LINES:]
        said.append(
            "No GPU was rented. --dry-run lists the packages. Add one to `pip` in "
            "[tool.profine.modal], where `apt`, `image` and `build_secrets` also change the image."
        )
        raise ProfineError("\n".join(said)) from error
