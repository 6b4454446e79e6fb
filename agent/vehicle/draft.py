"""Builds an upload's contents from matched visits: the car's rows, the cross terms, noise."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from gmpy2 import mpz

from agent.audit.checks import AUDITED_DRAW
from agent.audit.gate import Draft
from agent.vehicle.alignment import Match
from common.crypto.noise import standard_normal
from common.federation import Federation
from common.model.layout import Segment
from common.model.schema import Floats


def draft_upload(
    federation: Federation,
    round_number: int,
    matches: Sequence[Match],
    between_stations: Mapping[Segment, Sequence[mpz]],
    source: Callable[[int], Floats] = standard_normal,
) -> Draft:
    schema, layout = federation.schema, federation.layout
    rows = np.zeros((len(matches), len(schema.columns["vehicle"])), dtype=np.int64)
    for index, match in enumerate(matches):
        rows[index] = schema.fixed_point("vehicle", np.array(match.visit.row))

    encrypted = dict(between_stations)
    for party in schema.parties[1:]:
        receipts = {
            index: found.receipt
            for index, match in enumerate(matches)
            for found in match.found
            if federation.station[found.station].kind == party
        }
        if receipts:
            their_rows = [receipt.row for receipt in receipts.values()]
            encrypted["vehicle", party] = layout.cross(party, their_rows, rows[list(receipts)])
            encrypted[party, party] = layout.add([receipt.square for receipt in receipts.values()])

    draw = source(max(AUDITED_DRAW, layout.slot_count))
    return Draft(round_number, rows, encrypted, draw)
