"""JSON station files: their limits, and which reader their records belong to."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from common.errors import InputError
from common.files.catalogues.listings import SkippedError
from common.files.table import UnknownLayoutError, decode, limit_rows

T = TypeVar("T")

# A MultiPolygon in a FeatureCollection is 8 deep.
MAX_DEPTH = 32
# Bounds the memory of decoding. Open Charge Map's longest form has about 150 to a site.
MAX_VALUES = 20_000_000
# A file is known by its first records.
SAMPLE = 100

_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_KEYS = {
    "ocpi": ("id", "coordinates"),
    "open_charge_map": ("ID", "AddressInfo"),
    "osm": ("type", "geometry"),
}
_OCPI_ONLY = {"evses", "publish", "party_id", "last_updated"}


def read_records(path: Path, content: bytes, max_records: int) -> tuple[str, list[Any]]:
    """The name of the reader, and the records of one object, a list or an envelope."""
    _check_structure(path, content)
    try:
        document = msgspec.json.decode(decode(path, content))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}; export it again") from None
    if isinstance(document, dict):
        _check_crs(path, document.get("crs"))
        document = document.get("features", document.get("data", document))
    records = document if isinstance(document, list) else [document]
    limit_rows(path, len(records), max_records)
    for record in (each for each in records[:SAMPLE] if isinstance(each, dict)):
        for reader, keys in _KEYS.items():
            if record.keys() >= {*keys} and (reader != "ocpi" or record.keys() & _OCPI_ONLY):
                return reader, records
    raise UnknownLayoutError(
        f"{path}: no station in this JSON: missing `coordinates` (an OCPI Location), "
        "`AddressInfo` (Open Charge Map) or `geometry` (GeoJSON)"
    )


def typed(record: object, kind: type[T]) -> T:
    try:
        # Not strict, since numbers are often written as text.
        return msgspec.convert(record, kind, strict=False)
    except msgspec.ValidationError as error:
        # Without indexes and values, records with the same fault are counted together.
        field = re.findall(r"(?:field `|at `\$[^`]*\.)(\w+)", str(error))
        raise SkippedError(f"bad or missing `{field[0]}`" if field else "not a record") from None


def _check_structure(path: Path, content: bytes) -> None:
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    if len(marks) > 3 * MAX_VALUES or marks.count(b",") > MAX_VALUES:
        raise InputError(f"{path}: more than the limit of {MAX_VALUES:,} JSON values")
    brackets = re.sub(rb'"[^"]*"?', b"", marks).replace(b",", b"")
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets or brackets.count(b"[") > MAX_DEPTH:
        raise InputError(f"{path}: JSON nested deeper than the limit of {MAX_DEPTH} levels")


def _check_crs(path: Path, crs: object) -> None:
    if crs is not None and not re.search("CRS84|4326|4258|4269", str(crs)):
        raise InputError(f"{path}: its `crs` is not in degrees; export it as WGS 84 (EPSG:4326)")
