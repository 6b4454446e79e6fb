"""What a target is made of, and what counts as a finding."""

import pkgutil
import traceback
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from common.errors import BadMessageError, InputError
from tests.fuzz import targets
from tests.support import REPOSITORY

NAMES = [module.name for module in pkgutil.iter_modules(targets.__path__)]


class Decoder(NamedTuple):
    """`check(content, folder)` decodes, and asserts what must hold of whatever is accepted."""

    check: Callable[[bytes, Path], object]
    # One of `forms`, which changes content and keeps its syntax.
    form: Callable
    # All are valid.
    seeds: Sequence[bytes]


class Target:
    def __init__(self, name):
        module = import_module(f"{targets.__name__}.{name}")
        self.decoders, self.words = module.DECODERS, getattr(module, "WORDS", ())

    def seeds(self):
        return [bytes([at]) + seed for at, each in enumerate(self.decoders) for seed in each.seeds]

    def decoder_of(self, data):
        return self.decoders[int.from_bytes(data[:1]) % len(self.decoders)]

    def accepts(self, data, folder):
        """Anything that it raises is a finding."""
        try:
            self.decoder_of(data).check(data[1:], folder)
        except (InputError, BadMessageError) as refusal:
            # It has to be fit to print, whatever it quotes.
            str(refusal).encode()
            return False
        return True


def written(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def name_of_finding(error):
    """Two findings are the same if the same line of ours raised the same kind of error."""
    *_, ours = (
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(str(REPOSITORY)) and "site-packages" not in frame.filename
    )
    return f"{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}"
