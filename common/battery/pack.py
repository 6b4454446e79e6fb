"""What turns a pack's amperes and volts into a cell's C-rate and volts, and when it is worn out."""

from typing import Annotated

from msgspec import Meta

from common.site import Record

MIN_RATED_AH, MAX_RATED_AH = 0.001, 10_000.0
MAX_CELLS_IN_SERIES = 1000

DEFAULT_END_OF_LIFE = 0.8
# Few training cells were measured below 0.71, and many start little above 0.9.
LOWEST_END_OF_LIFE, HIGHEST_END_OF_LIFE = 0.7, 0.9
EndOfLife = Annotated[float, Meta(ge=LOWEST_END_OF_LIFE, le=HIGHEST_END_OF_LIFE)]


class Pack(Record, frozen=True):
    rated_ah: Annotated[float, Meta(ge=MIN_RATED_AH, le=MAX_RATED_AH)]
    cells_in_series: Annotated[int, Meta(ge=1, le=MAX_CELLS_IN_SERIES)] = 1
