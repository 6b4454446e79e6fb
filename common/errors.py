"""The two kinds of fault that are not ours: a user's input, and a peer's message."""

from typing import Literal

DropReason = Literal[
    "oversized", "malformed", "forged", "replayed", "stale", "unexpected", "over_quota"
]


class InputError(Exception):
    """A file, option or event cannot be used. The text names the place and the cause."""


class BadMessageError(Exception):
    """A peer's message is to be dropped, counted and logged. The text never quotes it."""

    def __init__(self, reason: DropReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def first_of(error: BaseException) -> BaseException:
    """The first cause inside however many task groups have wrapped it."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
