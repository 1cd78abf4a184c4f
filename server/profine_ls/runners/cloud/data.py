"""Keeps the project's data folders on a Volume, and sends only the files that have changed."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import modal
import modal.types

from profine_ls.runners.cloud.upload import Upload

FILES = "files"  # The data is in this folder of the Volume, and its stamps lie beside it.

# The SDK holds a batch's small files in memory.
_BATCH_FILES, _BATCH_BYTES = 1000, 16_000_000
_STAMPS_EVERY = 25  # An upload that is interrupted repeats at most this many batches.
_DIGEST_BYTES = 8


async def send_data(
    volume: Any, upload: Upload, folders: Sequence[str], progress: Callable[[str], None]
) -> None:
    """Bring these folders up to date. The Volume's others may be another script's data."""
    for folder in folders:
        await _send_folder(volume, upload, folder, progress)


async def _send_folder(
    volume: Any, upload: Upload, folder: str, progress: Callable[[str], None]
) -> None:
    """A Volume knows only when a file was uploaded, so digests of the stamps are stored too."""
    listing, held = f"/stamps/{_digest(folder).hex()}", await _files_in(volume, folder)
    for path in held - upload.data.keys():
        await volume.remove_file.aio(f"{FILES}/{path}")
    known, sent, stale = await _digests_in(volume, listing), bytearray(), []
    for path, stamp in upload.data.items():
        if path in held and (digest := _digest((path, stamp))) in known:
            sent += digest
        elif path.startswith(f"{folder}/"):
            stale.append(path)
    batches, megabytes = (
        list(_batches(upload, stale)),
        sum(upload.data[p].size for p in stale) / 1e6,
    )
    for number, paths in enumerate(batches, 1):
        progress(f"Sending {megabytes:,.1f} MB of {folder}: batch {number} of {len(batches)}")
        async with volume.batch_upload(force=True) as batch:  # It is stored whole or not at all.
            for path in paths:
                batch.put_file(upload.root / path, f"/{FILES}/{path}")
                sent += _digest((path, upload.data[path]))
            if number == len(batches) or number % _STAMPS_EVERY == 0:
                batch.put_file(io.BytesIO(sent), listing)


def _digest(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=_DIGEST_BYTES).digest()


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


async def _digests_in(volume: Any, listing: str) -> set[bytes]:
    try:
        data = b"".join([part async for part in volume.read_file.aio(listing)])
    except FileNotFoundError:
        return set()
    return {data[start : start + _DIGEST_BYTES] for start in range(0, len(data), _DIGEST_BYTES)}
