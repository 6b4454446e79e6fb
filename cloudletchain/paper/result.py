"""Every figure that `evaluate --paper` measures."""

from common.site import Record
from firmware_sim.evaluation.metrics import Figures
from firmware_sim.evaluation.paper.timings import Timings


class PaperResult(Record, frozen=True, kw_only=True):
    quick: bool
    seeds: tuple[int, ...]
    provenance: tuple[str, ...]
    policies: dict[str, Figures]
    # By baseline: the share of its total cost that `cloudletchain` saves.
    savings: dict[str, float]
    timings: Timings
    report: str
