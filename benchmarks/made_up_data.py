"""Data of the right shape, for public scripts that would download theirs. Each takes a folder."""

import pickle
import random
import struct
import zlib
from pathlib import Path
from pydoc_data.topics import topics

_TOKENIZER = '''\
"""Stands in for tiktoken, which would download its vocabulary."""
import zlib


class Encoding:
    def encode(self, text, **options):
        return [zlib.crc32(word.encode()) % 50257 for word in text.split()]

    def decode(self, tokens):
        return " ".join(map(str, tokens))


def get_encoding(name):
    return Encoding()
'''


def text(path: Path) -> None:
    """Python's own reference manual."""
    _write(path, ("".join(topics.values()) * 8).encode("ascii", "ignore"))


def short_text(path: Path) -> None:
    _write(path, "".join(topics.values()).encode("ascii", "ignore")[:300_000])


def tokenizer(path: Path) -> None:
    _write(path, _TOKENIZER.encode())


def characters(path: Path) -> None:
    """As 16-bit token numbers."""
    letters = "".join(topics.values()).encode("ascii", "ignore")
    _write(path, struct.pack(f"{len(letters)}H", *letters))


def mnist(folder: Path) -> None:
    for name, count in (("train", 60_000), ("t10k", 1_000)):
        pixels, labels = _images(count, 28 * 28, 10)
        header = struct.pack(">4I", 2051, count, 28, 28)
        _write(folder / f"MNIST/raw/{name}-images-idx3-ubyte", header + pixels)
        header = struct.pack(">2I", 2049, count)
        _write(folder / f"MNIST/raw/{name}-labels-idx1-ubyte", header + bytes(labels))


def cifar(folder: Path) -> None:
    """Both the 10 and the 100 classes."""
    import numpy as np

    ten = {f"data_batch_{number}": 4_000 for number in range(1, 6)} | {"test_batch": 500}
    sets = [
        ("cifar-10-batches-py", 10, ten, "batches.meta", ""),
        ("cifar-100-python", 100, {"train": 20_000, "test": 500}, "meta", "fine_"),
    ]
    for name, classes, counts, meta, prefix in sets:
        names = {f"{prefix}label_names": [str(number) for number in range(classes)]}
        _write(folder / name / meta, pickle.dumps(names))
        for part, count in counts.items():
            pixels, labels = _images(count, 3 * 32 * 32, classes)
            data = np.frombuffer(pixels, np.uint8).reshape(count, -1)
            _write(folder / name / part, pickle.dumps({"data": data, f"{prefix}labels": labels}))


def masks(folder: Path) -> None:
    """Pictures in imgs/, and their masks in masks/, as portable bitmaps."""
    for number in range(400):
        pixels, _ = _images(1, 3 * 128 * 128, 2, seed=number)
        mask = bytes(value > 127 for value in pixels[::3])
        _write(folder / f"imgs/{number}.ppm", b"P6 128 128 255\n" + pixels)
        _write(folder / f"masks/{number}_mask.pgm", b"P5 128 128 255\n" + mask)


def _images(count: int, size: int, classes: int, seed: int = 0) -> tuple[bytes, list[int]]:
    """One pattern for each class, a part of which is noise, so that there is something to learn."""
    numbers = random.Random(zlib.crc32(f"{count} {size} {seed}".encode()))
    patterns = [random.Random(label).randbytes(size // 2) for label in range(classes)]
    labels = [numbers.randrange(classes) for _ in range(count)]
    rows = (patterns[label] + numbers.randbytes(size - size // 2) for label in labels)
    return b"".join(rows), labels


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
