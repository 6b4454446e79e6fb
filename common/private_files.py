"""Writing files that hold keys: private from the start, and whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common.database import naming_errors
from common.errors import InputError


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: Path, content: bytes) -> None:
    """A power cut leaves the old file or the new one."""
    with naming_errors(path), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _sync(path.parent)


def require_unused(folder: Path) -> None:
    with naming_errors(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder}: it exists and is not empty; keys are never overwritten")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft to fill, which becomes `folder` only if the block ends well."""
    require_unused(folder)
    with naming_errors(folder):
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir(mode=0o700)
            yield draft
            draft.rename(folder)
