"""Samples from the `Channel_*` sheets of an Arbin workbook, or the first sheet of any other."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.files.battery.delimited import LogText
from common.files.battery.samples import Samples, check_rows, joined, max_unpacked_bytes
from common.files.sheets import sheets_as_text
from common.files.table import quoted

# Arbin's `Statistics_*` sheets have the same columns, and `Channel_Chart` has no samples.
_CHANNEL = re.compile(r"channel[_ ]?\d", re.IGNORECASE)


def read_workbook(path: Path) -> Samples:
    sheets = []
    for name, content in sheets_as_text(path, max_unpacked_bytes(path.stat().st_size), _CHANNEL):
        samples = LogText(f"{path}, sheet {quoted(name)}", content).samples()
        times = samples.columns["time_s"]
        span = (np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf))
        sheets.append((span, name, samples))
        check_rows(str(path), sum(len(samples) for *_, samples in sheets))
    sheets.sort(key=lambda sheet: sheet[0])
    for ((_, end), earlier, _), ((start, _), later, _) in pairwise(sheets):
        if start < end:
            raise InputError(
                f"{path}: sheets {quoted(earlier)} and {quoted(later)} overlap in time, as "
                "different batteries do; save each battery in a file of its own"
            )
    return joined(str(path), [samples for *_, samples in sheets])
