"""Prepares the image, the secrets and the Volumes before a GPU is billed."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import modal

from profine_ls.errors import ProfineError
from profine_ls.records.cloud import ImageRecipe
from profine_ls.runners.cloud.account import Account
from profine_ls.runners.cloud.data import send_data
from profine_ls.runners.cloud.recipe import UV_LOCK
from profine_ls.runners.cloud.upload import Upload, stamps_of
from profine_ls.settings.project import ModalSettings

_CACHE, _DATA = "/profine-cache", "/profine-data"
CACHES = {
    "HF_HOME": f"{_CACHE}/huggingface",
    "TORCH_HOME": f"{_CACHE}/torch",
    "TORCHINDUCTOR_CACHE_DIR": f"{_CACHE}/inductor",
    "TRITON_CACHE_DIR": f"{_CACHE}/triton",
}
_OLD_PYTHONS = ("3.9", "3.10")  # Modal's own base image refuses these.


@dataclass(frozen=True)
class Provisions:
    image: Any
    secrets: list[Any]
    volumes: dict[Any, Any]
    data_folder: str
    own_packages: list[str]  # These folders of the project stand in for installed packages.
    identity: str  # A warm Sandbox is reused only if this digest is the same.


def provide(
    account: Account,
    recipe: ImageRecipe,
    upload: Upload,
    wishes: ModalSettings,
    progress: Callable[[str], None],
) -> Provisions:
    client, project = account.client, hashlib.sha256(bytes(upload.root)).hexdigest()[:12]
    secrets = [modal.Secret.from_name(name, client=client) for name in wishes.secrets]
    if token := os.environ.get("HF_TOKEN"):
        secrets.append(modal.Secret.from_dict({"HF_TOKEN": token}))
    volumes = {
        path: modal.Volume.from_name(name, client=client) for path, name in wishes.volumes.items()
    }
    if upload.data:
        volumes[_DATA] = modal.Volume.from_name(
            "profine-data", create_if_missing=True, client=client
        )
        progress("Preparing: sending data to a Volume")
        account.wait(send_data(volumes[_DATA], upload, project), None)
    # A Sandbox may lack Landlock, so it is the mount that keeps native writers out.
    volumes = {path: each.with_mount_options(read_only=True) for path, each in volumes.items()}
    volumes[_CACHE] = modal.Volume.from_name("profine-cache", create_if_missing=True, client=client)
    progress("Preparing: building the image")
    image = _built(account, _image(recipe, upload.root), recipe)
    data = stamps_of(upload.data)
    identity = (project, image.object_id, wishes.secrets, wishes.volumes, token, data)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    return Provisions(image, secrets, volumes, f"{_DATA}/{project}", recipe.own_packages, digest)


def _image(recipe: ImageRecipe, root: Path) -> Any:
    if recipe.base is not None:
        image = modal.Image.from_registry(recipe.base).entrypoint([])
    elif recipe.python in _OLD_PYTHONS:
        image = modal.Image.from_registry(f"python:{recipe.python}-bookworm")
    else:
        image = modal.Image.debian_slim(python_version=recipe.python)
    if recipe.apt:
        image = image.apt_install(*recipe.apt)
    if recipe.source == UV_LOCK:
        image = image.uv_sync(str(root))
    if recipe.packages:
        image = image.uv_pip_install(*recipe.packages, extra_options=" ".join(recipe.pip_options))
    return image


def _built(account: Account, image: Any, recipe: ImageRecipe) -> Any:
    try:
        return account.wait(image.build.aio(account.app), None)
    except (modal.exception.RemoteError, modal.exception.ImageBuildError) as error:
        raise ProfineError(
            f"The image could not be built from {recipe.source}: {error}\n"
            "--dry-run lists its packages; `pip`, `apt` and `image` in [tool.profine.modal] "
            "change them."
        ) from error
