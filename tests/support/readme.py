"""The README's commands, for the tests that run them. tests/test_readme.py sees that all are."""

import re
import shlex

import pytest

from tests.support import REPOSITORY

PROGRAM = ".venv/bin/cloudletchain"
BESIDE_THE_REPOSITORY = "../shared/"


def commands_in(text):
    """Each command of each `sh` block, as words. Only this checkout's program loses its name."""
    blocks = re.findall(r"^ *```sh\n(.*?)```", text, re.M | re.S)
    lines = re.split(r"\n|&&", "".join(blocks).replace("\\\n", " "))
    commands = filter(None, (shlex.split(line, comments=True) for line in lines))
    return [words[1:] if words[0] == PROGRAM else words for words in commands]


COMMANDS = commands_in((REPOSITORY / "README.md").read_text())


def starting_with(start, commands=COMMANDS):
    return [words for words in commands if words[: len(start.split())] == start.split()]


def arguments(start):
    """Of the one command that starts so. Skips the test if the data that it names is absent."""
    found = starting_with(start)
    assert len(found) == 1, f"README.md has {len(found)} commands that start with `{start}`"
    if not any(word.startswith(BESIDE_THE_REPOSITORY) for word in found[0]):
        return found[0]
    if not (REPOSITORY / BESIDE_THE_REPOSITORY / "data").is_dir():
        pytest.skip("needs ../shared/data, which is not part of the repository")
    return [REPOSITORY / w if w.startswith(BESIDE_THE_REPOSITORY) else w for w in found[0]]
