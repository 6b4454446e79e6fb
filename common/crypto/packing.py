"""Many signed integers in one Paillier plaintext.

Adding packed plaintexts adds their slots. A slot that overflowed would carry into its neighbour
and look like data, so callers prove a bound with `require_headroom` before they add anything.
"""

from collections.abc import Sequence

SLOT_BITS = 56
SLOT_LIMIT = 1 << (SLOT_BITS - 1)


class HeadroomError(ValueError):
    """A value, or a sum that could arise, does not fit a slot."""


def slots_per_plaintext(key_bits: int) -> int:
    # Two bits stay free, so that the packed value and its sign fit inside n / 2.
    return (key_bits - 2) // SLOT_BITS


def require_headroom(largest_magnitude: float) -> None:
    if not largest_magnitude < SLOT_LIMIT:
        raise HeadroomError(
            f"too little headroom: a sum could reach {largest_magnitude:.3g}, "
            f"and a {SLOT_BITS}-bit slot holds less than {SLOT_LIMIT:.3g}"
        )


def pack(values: Sequence[int]) -> int:
    """The first value goes in the lowest slot. The result may be negative."""
    require_headroom(max(map(abs, values), default=0))
    packed = 0
    for value in reversed(values):
        packed = (packed << SLOT_BITS) + value
    return packed


def unpack(packed: int, count: int) -> list[int]:
    values = []
    for _ in range(count):
        packed, shifted = divmod(packed + SLOT_LIMIT, 1 << SLOT_BITS)
        values.append(shifted - SLOT_LIMIT)
    if packed:
        raise HeadroomError(f"the plaintext holds more than its {count} slots")
    return values
