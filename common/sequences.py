"""Cutting a sequence into pieces."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

S = TypeVar("S", bound=Sequence[Any])


def chunks(items: S, size: int) -> list[S]:
    """Slices of `size` items; the last may be shorter."""
    return [cast(S, items[at : at + size]) for at in range(0, len(items), size)]
