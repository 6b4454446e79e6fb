"""What a check finds, and the checks on a station-model upload. Each gives its fault, or None."""

from typing import Literal, NamedTuple

import numpy as np

from common.model.layout import Integers
from common.model.schema import Floats, Party, Schema

# An upload has only some 300 slots, too few to measure. They take the start of a draw this long,
# in which a deviation 3 % short stands out.
AUDITED_DRAW = 65_536

Check = Literal[
    "record",
    "finite",
    "clipping",
    "remove-one",
    "size",
    "offset",
    "bare",
    "tensors",
    "shape",
    "freshness",
    "replay",
    "bytes",
    "terms",
    "budget",
]


class Fault(NamedTuple):
    check: Check
    detail: str


def clipping_fault(schema: Schema, party: Party, rows: Integers) -> Fault | None:
    limit = schema.block(party).clip_norm
    if np.all(np.linalg.norm(rows / 2.0**schema.fraction_bits, axis=1) <= limit):
        return None
    return Fault("clipping", f"a row is longer than the clip norm {limit}")


def application_fault(added: Integers, draw: Floats, deviations: Floats) -> Fault | None:
    """Whether what was added to the slots is that draw, at the promised scale, in every slot."""
    if np.all(np.abs(added - draw[: len(added)] * deviations) <= 1):
        return None
    return Fault("replay", "the slots do not hold the audited noise")
