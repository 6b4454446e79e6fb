"""Samples from a Parquet file. Its footer is checked against the limits before any page is read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common.errors import InputError
from common.files.battery.samples import MAX_BYTES, SAMPLES, Samples, check_rows, in_own_units
from common.files.decimals import LARGEST
from common.files.table import find_once, quoted

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)


def read_parquet(path: Path) -> Samples:
    with path.open("rb") as file:
        try:
            parquet = pq.ParquetFile(file)
            headings = _find_columns(path, parquet.schema_arrow)
            _check_size(path, parquet.metadata)
            table = parquet.read(columns=list(headings.values()))
        except (pa.ArrowException, OSError, UnicodeDecodeError):
            raise InputError(f"{path}: damaged, or not a Parquet file") from None
    values = {
        name: np.asarray(table[heading].cast(pa.float64(), safe=False).to_numpy())
        for name, heading in headings.items()
    }
    for name, column in values.items():
        if (is_huge := np.abs(column) >= LARGEST).any():
            row = int(is_huge.argmax())
            raise InputError(f"{path}, row {row + 1}: {name} {column[row]:g} is not a measurement")
    return Samples(str(path), in_own_units(values, headings), lambda row: f"{path}, row {row + 1}")


def _find_columns(path: Path, schema: pa.Schema) -> dict[str, str]:
    indexes = find_once(str(path), SAMPLES, schema.names)
    if absent := [name for name in SAMPLES.required if name not in indexes]:
        raise InputError(f"{path}: missing column{'s' * (len(absent) > 1)} {', '.join(absent)}")
    for field in map(schema.field, indexes.values()):
        if not any(is_kind(field.type) for is_kind in _NUMERIC):
            raise InputError(
                f"{path}, column {quoted(field.name)}: holds {field.type}; save it as numbers"
            )
    return {name: schema.names[index] for name, index in indexes.items()}


def _check_size(path: Path, footer: pq.FileMetaData) -> None:
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    check_rows(str(path), max(footer.num_rows, sum(group.num_rows for group in groups)))
    # Not by column: asked for one whose entry is damaged, pyarrow aborts the process.
    if sum(group.total_byte_size for group in groups) > MAX_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {MAX_BYTES // 2**20:,} MiB")
