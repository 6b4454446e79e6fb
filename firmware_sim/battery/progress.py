"""How long jobs say how far they have come."""

from collections.abc import Callable

# Is told the fraction done.
Progress = Callable[[float], None]


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Reports one stage's progress as the stretch from `start` to `end` of the whole."""
    return lambda done: progress(start * (1 - done) + end * done)
