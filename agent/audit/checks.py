"""What a check finds, and what is particular to a station-model upload."""

from typing import Literal, NamedTuple

import numpy as np

from common.model.layout import Integers
from common.model.schema import Party, Schema

# An upload has only some 300 slots, too few to measure. They are picked from a draw this long,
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
    "sampling",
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
