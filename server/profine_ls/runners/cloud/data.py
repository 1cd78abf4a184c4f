"""Keeps the project's data folders on a Volume, and sends only the files that have changed."""

import io
import json
from typing import Any

import modal
import modal.types

from profine_ls.runners.cloud.upload import Upload, stamps_of


async def send_data(volume: Any, upload: Upload, project: str) -> None:
    """Upload the data files that changed, and remove those that are gone.

    A Volume knows only when a file was uploaded, so the local stamps are stored beside the files.
    """
    held, listing = await _files_in(volume, project), f"/{project}.json"
    sent, stamps = await _stamps_in(volume, listing), stamps_of(upload.data)
    stale = [path for path in stamps if path not in held or sent.get(path) != stamps[path]]
    if stale:
        # A batch is stored whole or not at all.
        async with volume.batch_upload(force=True) as batch:
            for path in stale:
                batch.put_file(upload.root / path, f"/{project}/{path}")
            batch.put_file(io.BytesIO(json.dumps(stamps).encode()), listing)
    for path in held - stamps.keys():
        await volume.remove_file.aio(f"{project}/{path}")


async def _files_in(volume: Any, project: str) -> set[str]:
    try:
        entries = await volume.listdir.aio(project, recursive=True)
    except modal.exception.NotFoundError:
        return set()
    files = (entry for entry in entries if entry.type == modal.types.FileEntryType.FILE)
    return {entry.path.lstrip("/").removeprefix(f"{project}/") for entry in files}


async def _stamps_in(volume: Any, listing: str) -> dict[str, list[int]]:
    try:
        return dict(json.loads(b"".join([part async for part in volume.read_file.aio(listing)])))
    except FileNotFoundError:
        return {}
