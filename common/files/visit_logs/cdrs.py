"""The rows of a log of OCPI CDRs: one, a list, or the response that holds either.

A CDR names its driver only by a card, which is never decoded, so these visits have no user.
"""

import codecs
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from common.config import explain
from common.errors import InputError
from common.files.table import UnknownLayoutError, limit_rows, read_bytes
from common.files.visit_logs.rows import MAX_BYTES, MAX_ROWS, Ids, Rows, Understood
from common.ocpi.objects import Cdr, load, seconds
from common.ocpi.sessions import billed_charge

_FIELDS = {
    "point": "cdr_location",
    "start": "start_date_time",
    "end": "end_date_time",
    "energy": "total_energy",
}
_Fields = dict[str, msgspec.Raw]


def read_cdr_rows(path: Path) -> Rows:
    documents = _documents(path)
    count = len(documents)
    values, points = np.full((3, count), np.nan), [""] * count
    reasons = ("not a valid CDR", "duplicate", "credit", "taken back by a credit")
    faults = {reason: np.zeros(count, bool) for reason in reasons}
    rows: dict[tuple[str, str], int] = {}
    credited, first_error = [], None
    for row, document in enumerate(documents):
        try:
            cdr = load(document, Cdr)
        except InputError as error:
            faults["not a valid CDR"][row], first_error = True, first_error or error
            continue
        operator, charge = f"{cdr.country_code}*{cdr.party_id}".lower(), billed_charge(cdr)
        faults["duplicate"][row] = rows.setdefault((operator, cdr.id.lower()), row) != row
        if cdr.credit:
            faults["credit"][row] = True
            credited.append((operator, (cdr.credit_reference_id or "").lower()))
        points[row] = cdr.cdr_location.evse_uid
        # A charge is never shorter than nothing, which would hide this fault.
        is_backwards = seconds(cdr.end_date_time) < seconds(cdr.start_date_time)
        ended_at = seconds(cdr.end_date_time) if is_backwards else charge.ended_at
        values[:, row] = charge.started_at, ended_at, charge.energy_kwh
    if not rows:
        raise InputError(f"{path}, record 1: {first_error}")
    faults["taken back by a credit"][[rows[key] for key in credited if key in rows]] = True
    columns = _FIELDS | {"point": "cdr_location.evse_uid"}
    understood = Understood("ocpi-cdr", columns, {"energy": "kWh"})
    ids = Ids.read(pa.array(points, pa.string()))
    starts, ends, energy_kwh = values
    return Rows(str(path), understood, ids, Ids.absent(count), starts, ends, energy_kwh, faults)


def _documents(path: Path) -> list[msgspec.Raw]:
    whole = msgspec.Raw(read_bytes(path, MAX_BYTES).removeprefix(codecs.BOM_UTF8))
    try:
        found = msgspec.json.decode(whole, type=list[msgspec.Raw] | _Fields)
        if isinstance(found, dict) and "data" in found:
            whole = found["data"]
            found = msgspec.json.decode(whole, type=list[msgspec.Raw] | _Fields | None) or []
        documents: list[msgspec.Raw] = found if isinstance(found, list) else [whole]
        keys = {key for each in documents[:10] for key in msgspec.json.decode(each, type=_Fields)}
    except msgspec.ValidationError:
        documents, keys = [], set()
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise explain(path, error) from None
    limit_rows(path, len(documents), MAX_ROWS)
    if missing := [key for key in _FIELDS.values() if key not in keys]:
        cause = f"no OCPI 2.2 CDRs found: missing {', '.join(missing)}"
        raise UnknownLayoutError(f"{path}: {cause}", len(_FIELDS) - len(missing))
    return documents
