"""What one of `doctor`'s checks has found."""

from typing import Literal

from common.site import Record


class Finding(Record, frozen=True):
    check: str
    state: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None
