"""Logs of a battery's current and voltage, as testers, archives and vehicles save them."""

from collections import Counter
from pathlib import Path

from common.battery.log import BatteryLog
from common.errors import InputError
from common.files.battery.samples import Samples
from common.files.table import is_workbook

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_battery_log(path: Path) -> tuple[BatteryLog, Counter[str]]:
    """The log in a file or in a folder of NASA's records, and the rows skipped, by reason."""
    # Arrow and openpyxl are slow to import, and most commands need neither.
    from common.files.battery.order import in_order

    try:
        return in_order(_read_samples(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def _read_samples(path: Path) -> Samples:
    from common.files.battery.delimited import RECORD_LIST, LogText
    from common.files.battery.nasa import METADATA_NAME, read_records

    if path.is_dir():
        if not (path / METADATA_NAME).is_file():
            raise InputError(f"{path}: a folder without NASA's {METADATA_NAME}; give one log file")
        return read_records(path / METADATA_NAME)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        from common.files.battery.parquet import read_parquet

        return read_parquet(path)
    if is_workbook(path):
        from common.files.battery.workbook import read_workbook

        return read_workbook(path)
    text = LogText.read(path)
    return read_records(path) if text.header.layout is RECORD_LIST else text.samples()
