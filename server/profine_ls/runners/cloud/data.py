"""Keeps the project's data folders on a Volume, and sends only the files that have changed."""

import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import modal
import modal.types

from profine_ls.runners.cloud.upload import Upload

FILES = "files"  # The data is in this folder of the Volume, and its stamps lie beside it.

_STAMPS = "/stamps.json"
# The SDK holds a batch's small files in memory.
_BATCH_FILES, _BATCH_BYTES = 1000, 16_000_000
_STAMPS_EVERY = 25  # An upload that is interrupted repeats at most this many batches.


async def send_data(
    volume: Any, upload: Upload, folders: Sequence[str], progress: Callable[[str], None]
) -> None:
    """Upload the data files that changed, and remove those that are gone from these folders.

    A Volume knows only when a file was uploaded, so the local stamps are stored beside the files.
    """
    sent, held = await _stamps_in(volume), set[str]()
    for folder in folders:  # Other folders may be another script's data.
        held |= await _files_in(volume, folder)
    for path in held - upload.data.keys():
        await volume.remove_file.aio(f"{FILES}/{path}")
    stale = [p for p, stamp in upload.data.items() if p not in held or sent.get(p) != str(stamp[:])]
    batches, megabytes = (
        list(_batches(upload, stale)),
        sum(upload.data[p].size for p in stale) / 1e6,
    )
    for number, paths in enumerate(batches, 1):
        progress(
            f"Sending {megabytes:,.1f} MB of data to a Volume: batch {number} of {len(batches)}"
        )
        async with volume.batch_upload(force=True) as batch:  # It is stored whole or not at all.
            for path in paths:
                batch.put_file(upload.root / path, f"/{FILES}/{path}")
                sent[path] = str(upload.data[path][:])
            if number == len(batches) or number % _STAMPS_EVERY == 0:
                batch.put_file(io.BytesIO(json.dumps(sent).encode()), _STAMPS)


def _batches(upload: Upload, paths: Sequence[str]) -> Iterator[Sequence[str]]:
    first = filled = 0
    for last, path in enumerate(paths, 1):
        filled += upload.data[path].size
        if filled >= _BATCH_BYTES or last - first == _BATCH_FILES or last == len(paths):
            yield paths[first:last]
            first, filled = last, 0


async def _files_in(volume: Any, folder: str) -> set[str]:
    try:
        return {
            entry.path.lstrip("/").removeprefix(f"{FILES}/")
            async for entry in volume.iterdir.aio(f"{FILES}/{folder}", recursive=True)
            if entry.type == modal.types.FileEntryType.FILE
        }
    except modal.exception.NotFoundError:
        return set()


async def _stamps_in(volume: Any) -> dict[str, str]:
    try:
        return dict(json.loads(b"".join([part async for part in volume.read_file.aio(_STAMPS)])))
    except FileNotFoundError:
        return {}
