"""Lets a job hand over a computation that it cannot cut into slices, such as one modular power."""

from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import TypeVar

import gmpy2

T = TypeVar("T")

# Whoever drives a core may call it in another thread, before the job's next slice.
Errand = Callable[[], object]
Job = Iterator[Errand | None]


def aside(compute: Callable[[], T]) -> Generator[Errand, None, T]:
    """`compute` must change nothing and raise nothing. If no driver has called it, the job does."""

    @cache
    def errand() -> T:
        with gmpy2.context(allow_release_gil=True):
            return compute()

    yield errand
    return errand()
