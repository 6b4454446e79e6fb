"""The files that hold the token of an input or a page."""

import re
import secrets
from pathlib import Path

from common.config import read_secret
from common.errors import InputError
from common.private_files import write_private

SHORTEST_OWN_TOKEN = 16


def read_token(path: Path, shortest: int = 1) -> bytes:
    token = read_secret(path).strip()
    if len(token) < shortest or not re.fullmatch(rb"[!-~]+", token):
        raise InputError(
            f"{path}: a token is one line of {shortest} or more ASCII characters, with no spaces"
        )
    return token


def read_or_make_token(path: Path) -> bytes:
    if not path.exists():
        write_private(path, f"{secrets.token_urlsafe(32)}\n".encode())
    return read_token(path, SHORTEST_OWN_TOKEN)
