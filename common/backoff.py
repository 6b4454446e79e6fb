"""How long to wait before trying again."""


def backoff_s(first_s: float, failures: int, longest_s: float) -> float:
    """`first_s`, doubled for each earlier failure."""
    # A source that stays down for weeks would overflow the power.
    return min(first_s * 2.0 ** min(failures, 32), longest_s)
